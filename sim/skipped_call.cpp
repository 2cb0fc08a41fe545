#include "hangfuzz/sim/skipped_call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "hangfuzz/sim/engine.hpp"

namespace hangfuzz::sim {
namespace {

// How often the rank made the call in each step that the record holds whole, by the step's number from 1.
std::map<std::size_t, int> count_by_step(const Engine& engine, const Trace& trace, int rank,
                                         const Call& call) {
  const auto& starts = engine.all_ranks[rank]->step_starts();
  const auto& events = trace.ranks[rank].events;
  std::map<std::size_t, int> counts;
  for (std::size_t step = 1; step < starts.size() && !events.empty(); ++step) {
    if (starts[step - 1] >= events.front().index) counts[step] = 0;
  }
  for (const Event& event : events) {
    const Call& made = event.call;
    if (made.op != call.op || made.group != call.group || !same_line(made.site, call.site)) continue;
    const auto step = counts.find(std::ranges::upper_bound(starts, event.index) - starts.begin());
    if (step != counts.end()) ++step->second;
  }
  return counts;
}

}  // namespace

std::optional<Finding> find_skipped_call(const Engine& engine, const Trace& trace, const Finding& wait) {
  if (wait.cause.size() < 2 || !is_collective(wait.cause.front().call.op)) return std::nullopt;
  const RankCall& waiting = wait.cause.front();
  const auto usual = count_by_step(engine, trace, waiting.ranks.first(), waiting.call);
  if (usual.empty()) return std::nullopt;
  const auto by_count = [](const auto& left, const auto& right) { return left.second < right.second; };
  const int least = std::ranges::min_element(usual, by_count)->second;
  const int most = std::ranges::max_element(usual, by_count)->second;
  const auto is_short = [&](const auto& step) { return step.second < least; };

  for (const int rank : wait.cause.back().ranks.to_vector()) {
    if (std::ranges::find(engine.may_go_on, rank) == engine.may_go_on.end()) continue;
    const auto counts = count_by_step(engine, trace, rank, waiting.call);
    const auto skipped = std::ranges::find_if(counts, is_short);
    if (skipped == counts.end()) continue;
    // One that never makes as many, or makes up for them in another step, only keeps another rhythm.
    const int its_max = std::ranges::max_element(counts, by_count)->second;
    if (its_max < least || its_max > most) continue;
    Finding finding = wait;
    finding.kind = Verdict::hang;
    finding.summary =
        fmt::format("{} wait{} in {} for rank {}, which left that call out of step {}", phrase(waiting.ranks),
                    waiting.ranks.size() == 1 ? "s" : "", name_of(waiting.call.op), rank, skipped->first);
    finding.notes.push_back(
        fmt::format("--steps stopped rank {} here, a call behind. Unless it makes up for that, the wait "
                    "comes at the end of the job or at the next call of another kind",
                    rank));
    finding.hint =
        "make the call on every rank in every step, or let the ranks agree to skip it: all-reduce the flag "
        "first";
    return finding;
  }
  return std::nullopt;
}

}  // namespace hangfuzz::sim
