#include "hangfuzz/dumps/judge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "hangfuzz/dumps/doubts.hpp"
#include "hangfuzz/dumps/stall.hpp"
#include "hangfuzz/trace/diagnosis.hpp"

namespace hangfuzz::dumps {
namespace {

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
                              (!extras[event.index].recorded_first && event.call.site.known() &&
                               same_line(event.call.site, front->call.site)));
      if (front == &event || event.behind || one_batch || extras[event.index].seen == Seen::started) continue;
      event.behind = front->index;
      queued = true;
    }
  }
  return queued;
}

// To the diagnosis, all the dtypes that DType lacks are u8.
std::optional<Finding> find_unlike_dtypes(const Assembly& assembly) {
  const Pairings pairings{assembly.trace};
  const auto name_in = [&](const Caller& caller) {
    return assembly.extras[caller.rank][caller.event->index].unknown_dtype;
  };
  for (const auto& [key, callers] : pairings.calls()) {
    const auto one = std::ranges::find_if(callers, name_in);
    const auto other = std::find_if(one, callers.end(), [&](const Caller& caller) {
      return name_in(caller) != nullptr && name_in(caller) != name_in(*one);
    });
    if (key.sequence == 0 || other == callers.end()) continue;
    return Finding{
        .kind = Verdict::mismatch,
        .backend = assembly.trace.groups[key.group].backend,
        .world_size = static_cast<int>(assembly.trace.ranks.size()),
        .summary = fmt::format("rank {} passes {} to {} while rank {} passes {}", one->rank, name_in(*one),
                               name_of(one->event->call.op), other->rank, name_in(*other)),
        .cause = sides_of(assembly.trace, callers),
        .stuck = where_ranks_are(assembly.trace)};
  }
  return std::nullopt;
}

// Whether a paired call's end shows that this one has ended too.
bool has_ended_elsewhere(const Pairings& pairings, const Caller& caller) {
  return std::ranges::any_of(pairings.companions(caller), [](const Caller& other) {
    const Call& call = other.event->call;
    return other.event->progress == Progress::completed && (needs_everyone(call) || call.op == Op::recv);
  });
}

// The hook may never mark a split, and marks a GPU's call up to a second after its end. But a call that
// lingers on one rank is also how a failed link looks, so those are closed only if no other is open. Returns
// their ranks.
RankSet close_calls_marked_late(Assembly& assembly) {
  Trace& trace = assembly.trace;
  std::optional<Pairings> pairings;
  std::vector<std::pair<int, Event*>> late;
  bool any_waits = false;
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    for (Event& event : trace.ranks[rank].events) {
      if (event.progress == Progress::completed) continue;
      const bool may_be_late =
          assembly.extras[rank][event.index].recorded_first &&
          (trace.groups[event.call.group].backend == Backend::nccl || event.call.op == Op::split);
      if (may_be_late && !pairings) pairings.emplace(trace);
      if (may_be_late && pairings && has_ended_elsewhere(*pairings, {rank, &event})) {
        late.emplace_back(rank, &event);
      } else {
        any_waits = true;
      }
    }
  }
  RankSet ranks;
  for (const auto& [rank, event] : late) {
    if (any_waits && event->call.op != Op::split) continue;
    event->progress = Progress::completed;
    ranks.insert(rank);
  }
  return ranks;
}

// Whether the waits end at a rank that is in no call. If not, they end in a call that lacks nobody.
bool ends_at_absent_rank(const Finding& finding) { return finding.cause.back().call.op == Op::absent; }

}  // namespace

Judgement judge(Assembly& assembly) {
  Trace& trace = assembly.trace;
  Judgement judgement{.finding = diagnose(trace)};
  auto& finding = judgement.finding;
  if (finding && finding->kind == Verdict::mismatch) return judgement;
  if (auto unlike = assembly.has_unknown_dtypes ? find_unlike_dtypes(assembly) : std::nullopt)
    return {.finding = std::move(unlike)};

  judgement.marked_late = close_calls_marked_late(assembly);
  const bool reopened = reopen_failed_calls(assembly);
  judgement.stale = forget_stale_ranks(trace);
  if (reopened || !judgement.stale.empty() || !judgement.marked_late.empty()) {
    place_hosts(trace);
    finding = diagnose(trace);
  }
  if (finding && reopened) {
    finding->notes.emplace_back(
        "the dumps mark the waiting call as retired, which is also what a timeout leaves");
  }
  if (finding && (waits_in_cycle(*finding) || ends_at_absent_rank(*finding))) return judgement;

  const auto has_started = [&](const Caller& caller) {
    return assembly.extras[caller.rank][caller.event->index].seen != Seen::scheduled;
  };
  auto stall = find_stall(trace, {has_started, std::bind_front(doubts_about, std::cref(assembly))});
  if (auto queued = queue_gpu_calls(assembly) ? diagnose(trace) : std::nullopt;
      queued && waits_in_cycle(*queued)) {
    finding = std::move(queued);
    finding->notes.emplace_back(
        "dumps do not record streams: this supposes that each GPU runs its calls in the "
        "order in which they were made");
  } else if (stall && stall->cause.front().call.op != Op::split) {  // An open split may well have finished.
    finding = std::move(stall);
  }
  return judgement;
}

}  // namespace hangfuzz::dumps
