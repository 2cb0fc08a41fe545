#include "hangfuzz/dumps/judge.hpp"

#include <algorithm>
#include <map>

#include "hangfuzz/dumps/stall.hpp"
#include "hangfuzz/trace/diagnosis.hpp"

namespace hangfuzz::dumps {
namespace {

// Such a call cannot finish anywhere before every member has made it.
bool needs_everyone(const Call& call) {
  return is_collective(call.op) && !has_root(call.op) && call.op != Op::all_to_all;
}

// For each group, each rank's last collective.
std::vector<std::map<int, Event*>> last_collectives(Trace& trace) {
  std::vector<std::map<int, Event*>> last(trace.groups.size());
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    if (trace.ranks[rank].state == HostState::unknown) continue;
    for (Event& event : trace.ranks[rank].events) {
      if (is_collective(event.call.op)) last[event.call.group][rank] = &event;
    }
  }
  return last;
}

// A call that failed is retired like one that finished. It cannot have finished if a member stopped just
// short of it.
bool reopen_failed_calls(Assembly& assembly) {
  bool reopened = false;
  for (const auto& last : last_collectives(assembly.trace)) {
    std::set<std::uint64_t> stopped_at;
    for (const auto& [rank, event] : last) {
      if (event->progress == Progress::completed) stopped_at.insert(event->call.sequence);
    }
    if (stopped_at.size() != 2 || *stopped_at.begin() + 1 != *stopped_at.rbegin()) continue;
    for (const auto& [rank, event] : last) {
      const bool only_retired = assembly.extras[rank][event->index].seen == Seen::retired;
      if (only_retired && needs_everyone(event->call) && event->call.sequence == *stopped_at.rbegin()) {
        event->progress = Progress::pending;
        reopened = true;
      }
    }
  }
  return reopened;
}

RankSet forget_stale_ranks(Trace& trace) {
  std::vector<std::uint64_t> finished(trace.groups.size());
  for (const RankRecord& record : trace.ranks) {
    for (const Event& event : record.events) {
      if (event.progress != Progress::completed || !needs_everyone(event.call)) continue;
      finished[event.call.group] = std::max(finished[event.call.group], event.call.sequence);
    }
  }
  RankSet stale;
  const auto last = last_collectives(trace);
  for (std::size_t group = 0; group < last.size(); ++group) {
    for (const auto& [rank, event] : last[group]) {
      if (event->call.sequence < finished[group]) stale.insert(rank);
    }
  }
  for (const int rank : stale.to_vector()) {
    trace.ranks[rank].state = HostState::unknown;
    // What was open in that dump may have finished since.
    std::erase_if(trace.ranks[rank].events,
                  [](const Event& event) { return event.progress != Progress::completed; });
  }
  return stale;
}

// Dumps do not record streams. Most calls wait for the GPU's earlier ones, so suppose that all do.
bool queue_gpu_calls(Assembly& assembly) {
  bool queued = false;
  for (int rank = 0; rank < std::ssize(assembly.trace.ranks); ++rank) {
    const auto& extras = assembly.extras[rank];
    const Event* front = nullptr;
    for (Event& event : assembly.trace.ranks[rank].events) {
      if (event.progress == Progress::completed ||
          assembly.trace.groups[event.call.group].backend != Backend::nccl)
        continue;
      if (front == nullptr) front = &event;
      const bool one_batch = is_point_to_point(event.call.op) && is_point_to_point(front->call.op) &&
                             event.call.group == front->call.group &&
                             (extras[event.index].batch == extras[front->index].batch ||
                              (event.call.site.known() && same_line(event.call.site, front->call.site)));
      if (front == &event || event.behind || one_batch || extras[event.index].seen == Seen::started) continue;
      event.behind = front->index;
      queued = true;
    }
  }
  return queued;
}

// Whether the waits end at a rank that is in no call. If not, they end in a call that lacks nobody.
bool ends_at_absent_rank(const Finding& finding) { return finding.cause.back().call.op == Op::absent; }

}  // namespace

Judgement judge(Assembly& assembly) {
  Trace& trace = assembly.trace;
  Judgement judgement{.finding = diagnose(trace)};
  auto& finding = judgement.finding;
  if (finding && finding->kind == Verdict::mismatch) return judgement;

  const bool reopened = reopen_failed_calls(assembly);
  judgement.stale = forget_stale_ranks(trace);
  if (reopened || !judgement.stale.empty()) {
    place_hosts(trace);
    finding = diagnose(trace);
  }
  if (finding && reopened) {
    finding->notes.emplace_back(
        "the dumps mark the waiting call as retired, which is also what a timeout leaves");
  }
  if (finding && (waits_in_cycle(*finding) || ends_at_absent_rank(*finding))) return judgement;

  auto stall = find_stall(trace, [&](const Caller& caller) {
    return assembly.extras[caller.rank][caller.event->index].seen != Seen::scheduled;
  });
  if (auto queued = queue_gpu_calls(assembly) ? diagnose(trace) : std::nullopt;
      queued && waits_in_cycle(*queued)) {
    finding = std::move(queued);
    finding->notes.emplace_back(
        "dumps do not record streams: this supposes that each GPU runs its calls in the "
        "order in which they were made");
  } else if (stall) {
    finding = std::move(stall);
  }
  return judgement;
}

}  // namespace hangfuzz::dumps
