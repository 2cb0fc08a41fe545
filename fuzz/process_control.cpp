#include "hangfuzz/fuzz/process_control.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/fuzz/interrupt.hpp"
#include "hangfuzz/fuzz/rank_process.hpp"

namespace hangfuzz::fuzz {
namespace {

constexpr int max_controlled_ranks = 32;
// A forwarded call costs several hundred times what a fiber's does. Both runs stop at the same one.
constexpr std::uint64_t max_controlled_calls = 10'000;

struct CallPlace {
  int rank = 0;
  std::size_t index = 0;
};

bool is_same_call(const Event& left, const Event& right) {
  const auto essence = [](const Call& call) {
    return std::tie(call.op, call.dtype, call.reduction, call.device, call.group, call.peer, call.tag,
                    call.count);
  };
  return essence(left.call) == essence(right.call) && same_line(left.call.site, right.call.site);
}

// The earliest call that differs. One that is only missing may be so because of it, and comes second.
std::optional<CallPlace> first_other_call(const Trace& left, const Trace& right) {
  std::optional<std::tuple<bool, std::size_t, int>> first;
  for (int rank = 0; rank < std::ssize(left.ranks); ++rank) {
    const auto& ours = left.ranks[rank].events;
    const auto& theirs = right.ranks[rank].events;
    const auto [our_next, their_next] = std::ranges::mismatch(ours, theirs, is_same_call);
    if (our_next == ours.end() && their_next == theirs.end()) continue;
    const std::tuple here{our_next == ours.end() || their_next == theirs.end(),
                          static_cast<std::size_t>(our_next - ours.begin()), rank};
    if (!first || here < *first) first = here;
  }
  if (!first) return std::nullopt;
  return CallPlace{std::get<2>(*first), std::get<1>(*first)};
}

const Call* call_at(const Trace& trace, CallPlace parting) {
  const auto& events = trace.ranks[parting.rank].events;
  return parting.index < events.size() ? &events[parting.index].call : nullptr;
}

std::string told(const Call* call) {
  if (call == nullptr) return "none";
  const std::string size = call->count > 0 ? fmt::format(" of {} elements", call->count) : "";
  return fmt::format("{}{} at {}", name_of(call->op), size, to_string(call->site));
}

Verdict verdict_in(const Report& report) { return report.finding ? report.finding->kind : Verdict::ok; }

std::optional<Finding> compare_runs(const Report& apart, const Report& together) {
  const auto parting = first_other_call(*apart.trace, *together.trace);
  if (!parting && verdict_in(apart) == verdict_in(together)) return std::nullopt;
  Finding finding{
      .kind = Verdict::inconclusive,
      .summary = "the simulated ranks share state that real ones would not: ",
      .hint =
          "simulated ranks share globals, statics and rand(); keep a rank's state in the loop's own "
          "variables, and use rank.random()"};
  if (parting) {
    const Call* own = call_at(*apart.trace, *parting);
    const Call* shared = call_at(*together.trace, *parting);
    finding.summary += fmt::format("rank {}'s call {} is {} in a process of its own, and {} here",
                                   parting->rank, parting->index + 1, told(own), told(shared));
    finding.cause.push_back({.ranks = RankSet{parting->rank}, .call = own != nullptr ? *own : *shared});
  } else {
    finding.summary += fmt::format("with a process for each the run is '{}', and here '{}'",
                                   name_of(verdict_in(apart)), name_of(verdict_in(together)));
  }
  if (apart.finding && !apart.endless)
    finding.notes.push_back("with a process for each rank: " + apart.finding->summary);
  return finding;
}

}  // namespace

std::optional<Finding> ProcessControl::check(const Plan& plan, const Report& on_fibers) {
  const auto give_up = [&](const std::string& reason) {
    notes_->push_back("it was not checked whether the ranks share globals, which real ones would not: " +
                      reason);
  };
  if (!is_due_) return std::nullopt;
  if (std::ranges::min(target_->settings.world_sizes) > max_controlled_ranks) {
    is_due_ = false;
    give_up(fmt::format("that needs a count of at most {} ranks in -n", max_controlled_ranks));
  }
  if (plan.world_size > max_controlled_ranks) return std::nullopt;
  is_due_ = false;

  Target together = *target_;
  Settings& settings = together.settings;
  settings.max_calls =
      std::min(settings.max_calls != 0 ? settings.max_calls : UINT64_MAX, max_controlled_calls);
  settings.window = max_controlled_calls;
  settings.keep_trace = true;
  settings.show_output = false;
  Target apart = together;
  apart.loop = with_a_process_per_rank(together.loop);
  // Each in a new worker, whose globals are as the program started.
  const auto run = [&](const Target& target, bool record) {
    Totals uncounted;
    return Worker{target, uncounted}.run(plan, 0, record, Seconds{settings.control_seconds});
  };

  Report in_processes = run(apart, false);
  if (in_processes.hash == on_fibers.hash && verdict_in(in_processes) == verdict_in(on_fibers))
    return std::nullopt;
  if (in_processes.hash != 0) in_processes = run(apart, true);
  const Report in_fibers = in_processes.trace ? run(together, true) : in_processes;
  if (!in_fibers.trace) {
    if (!interrupted()) give_up("in the run for that, " + in_fibers.finding.value_or(Finding{}).summary);
    return std::nullopt;
  }
  std::optional<Finding> finding = compare_runs(in_processes, in_fibers);
  if (finding) {
    finding->backend = target_->job.backend;
    finding->world_size = plan.world_size;
  }
  return finding;
}

}  // namespace hangfuzz::fuzz
