#include "hangfuzz/dumps/stall.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/trace/diagnosis.hpp"

namespace hangfuzz::dumps {
namespace {

// Smaller differences in arrival are within what clocks and ordinary jitter give.
constexpr double notable_seconds = 1;

bool is_open(const Caller& caller) { return caller.event->progress != Progress::completed; }

const std::vector<Caller>* oldest_stalled(const Pairings& pairings) {
  const std::vector<Caller>* oldest = nullptr;
  double oldest_time = 0;
  for (const auto& [key, callers] : pairings.calls()) {
    const bool pair = is_point_to_point(callers.front().event->call.op);
    const std::size_t needed = pair ? 2 : pairings.trace().groups.at(key.group).members.size();
    if (key.sequence == 0 || callers.size() < needed) continue;
    if (std::ranges::none_of(callers, [](const Caller& one) { return is_open(one) && !one.event->behind; }))
      continue;
    // A send that nobody waited for is never marked, though its receive shows that it arrived.
    const auto received = [](const Caller& one) { return one.event->call.op == Op::recv && !is_open(one); };
    if (std::ranges::any_of(callers, received)) continue;
    const double time =
        std::ranges::max(callers, {}, [](const Caller& one) { return one.event->time; }).event->time;
    if (oldest == nullptr || time < oldest_time) std::tie(oldest, oldest_time) = std::pair{&callers, time};
  }
  return oldest;
}

struct Lag {
  std::function<bool(const Caller&)> lags;
  std::string how;
};

// From the strongest sign to the weakest.
std::vector<Lag> signs_of_lag(const std::vector<Caller>& callers,
                              const std::function<bool(const Caller&)>& has_started) {
  std::vector<double> times;
  times.reserve(callers.size());
  for (const Caller& caller : callers) times.push_back(caller.event->time);
  std::ranges::sort(times);
  const double delay = times.back() - times[(times.size() - 1) / 2];
  const double late = times.back() - (delay / 2);
  return {{is_open, "the others finished it"},
          {[&](const Caller& caller) { return !has_started(caller); }, "the others started it"},
          {[=](const Caller& caller) { return delay >= notable_seconds && caller.event->time > late; },
           fmt::format("the others made it up to {:.0f} s earlier, by their own clocks", delay)}};
}

std::vector<std::string> doubts_of(const std::vector<Caller>& callers, const StallClues& clues) {
  std::vector<std::string> doubts = clues.doubts ? clues.doubts(callers) : std::vector<std::string>{};
  const Call& call = callers.front().event->call;
  if (has_root(call.op) && call.peer == no_rank)
    doubts.emplace_back("dumps do not record a call's root, so check that all ranks pass the same one");
  if (std::ranges::any_of(callers, [](const Caller& one) { return one.event->call.count == any_count; }))
    doubts.emplace_back(
        "its sizes could not be compared, so check that each rank expects what the others send");
  return doubts;
}

}  // namespace

std::optional<Finding> find_stall(const Trace& trace, const StallClues& clues) {
  const Pairings pairings{trace};
  const auto* callers = oldest_stalled(pairings);
  if (callers == nullptr) return std::nullopt;
  const Call& call = callers->front().event->call;
  RankSet all;
  for (const Caller& caller : *callers) all.insert(caller.rank);
  Finding finding{.kind = Verdict::hang,
                  .backend = trace.groups.at(call.group).backend,
                  .world_size = static_cast<int>(trace.ranks.size()),
                  .cause = sides_of(trace, *callers),
                  .stuck = where_ranks_are(trace)};
  finding.notes = doubts_of(*callers, clues);
  const bool certain = finding.notes.empty();
  finding.summary =
      fmt::format("{} {} {} and it never finished{}", phrase(all), certain ? "agree on" : "made",
                  is_collective(call.op) ? name_of(call.op) : "a send and its recv",
                  certain ? ", so control flow is not the cause"
                          : "; the record cannot tell whether the code is the cause");
  std::string suspects = "no rank stands out in the record, so check all of them";
  for (const Lag& sign : signs_of_lag(*callers, clues.has_started)) {
    std::vector<Caller> lagging;
    std::vector<Caller> others;
    RankSet ranks;
    for (const Caller& caller : *callers) (sign.lags(caller) ? lagging : others).push_back(caller);
    if (lagging.empty() || others.empty()) continue;
    for (const Caller& caller : lagging) ranks.insert(caller.rank);
    const std::string lag = fmt::format("{} lag{}", phrase(ranks), ranks.size() == 1 ? "s" : "");
    finding.summary += "; " + lag;
    finding.notes.push_back(fmt::format("{} in this call: {}", lag, sign.how));
    finding.cause = sides_of(trace, lagging);
    for (RankCall& side : sides_of(trace, others)) finding.cause.push_back(std::move(side));
    suspects = "start with " + phrase(ranks);
    break;
  }
  finding.notes.emplace_back("a record of a job that was still moving shows calls in flight in the same way");
  finding.hint = fmt::format(
      "look at the machines for a frozen process or a failed {}; {}",
      finding.backend == Backend::nccl ? "GPU or link (dmesg, nvidia-smi, NCCL_DEBUG=INFO)" : "link",
      suspects);
  if (!certain) finding.hint = "rule out what the notes name; then " + finding.hint;
  return finding;
}

}  // namespace hangfuzz::dumps
