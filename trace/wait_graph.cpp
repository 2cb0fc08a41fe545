#include "hangfuzz/trace/wait_graph.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

namespace hangfuzz {
namespace {

// The call at the front of the queue that this one is in.
Caller front_of(const Pairings& pairings, Caller caller) {
  while (caller.event->behind && *caller.event->behind < caller.event->index) {
    const Event* ahead = pairings.find(caller.rank, *caller.event->behind);
    if (ahead == nullptr) break;
    caller.event = ahead;
  }
  return caller;
}

// A real host sees only a whole batch finish, so a transfer may be recorded as pending when its peer's is
// done.
Caller past_finished_transfers(const Pairings& pairings, Caller caller) {
  const auto is_done = [](const Caller& other) { return other.event->progress == Progress::completed; };
  while (is_point_to_point(caller.event->call.op) &&
         std::ranges::any_of(pairings.companions(caller), is_done)) {
    const Event* next = pairings.find(caller.rank, caller.event->index + 1);
    if (next == nullptr || next->progress != Progress::pending || !is_point_to_point(next->call.op)) break;
    caller.event = next;
  }
  return caller;
}

// A real host that is still launching a batch cannot tell which transfer it waits to connect. It is the first
// whose peer has not come.
const Event* unconnected_transfer(const Pairings& pairings, int rank, const Event& first) {
  const auto is_open = [&](const Event* event) {
    return event != nullptr && event->progress == Progress::pending && is_point_to_point(event->call.op) &&
           to_string(event->call.site) == to_string(first.call.site);
  };
  for (const Event* event = &first; is_open(event); event = pairings.find(rank, event->index + 1)) {
    if (pairings.companions({rank, event}).size() == 1) return event;
  }
  return &first;
}

// The call that keeps a host from going on, if any does.
std::optional<Caller> holder_of(const Pairings& pairings, int rank) {
  const RankRecord& record = pairings.trace().ranks[rank];
  if (record.state != HostState::blocked || record.place.op == Op::store_wait ||
      record.place.op == Op::outside_wait)
    return std::nullopt;
  const auto connecting = std::ranges::find(record.events, Progress::connecting, &Event::progress);
  if (connecting != record.events.end()) return Caller{rank, &*connecting};
  const Event* event = record.awaits ? pairings.find(rank, *record.awaits) : nullptr;
  if (event == nullptr) {
    const auto oldest = std::ranges::find(record.events, Progress::pending, &Event::progress);
    if (oldest == record.events.end()) return std::nullopt;
    event = &*oldest;
  } else if (is_point_to_point(record.place.op) &&
             pairing_key(rank, record.place) == pairing_key(rank, event->call)) {
    event = unconnected_transfer(pairings, rank, *event);
  }
  return past_finished_transfers(pairings, front_of(pairings, {rank, event}));
}

// What must happen before a call can start, or the call itself. No part of a batch starts while another
// connects.
Caller what_precedes(const Pairings& pairings, const Caller& caller) {
  if (caller.event->progress != Progress::first_use) return front_of(pairings, caller);
  return holder_of(pairings, caller.rank).value_or(caller);
}

// A record that has wrapped may have lost the call, but a later one of its series shows that it was made.
bool went_past(const RankRecord& record, int rank, PairingKey key) {
  return std::ranges::any_of(record.events, [&](const Event& event) {
    PairingKey later = pairing_key(rank, event.call);
    return std::exchange(later.sequence, key.sequence) > key.sequence && later == key;
  });
}

struct Step {
  Blockage blockage{};
  std::optional<Caller> next{};
};

Step examine(const Pairings& pairings, const Caller& caller) {
  const Trace& trace = pairings.trace();
  const Call& call = caller.event->call;
  const bool connecting = caller.event->progress == Progress::connecting;
  Step step;
  RankSet present;
  for (const Caller& other : pairings.companions(caller)) {
    present.insert(other.rank);
    const Caller front = is_connecting(caller.event->progress) ? other : what_precedes(pairings, other);
    if (front.event != other.event) {
      step.blockage.awaited.insert(other.rank);
      if (!step.next) step.next = front;
    } else if (other.event->progress != Progress::completed) {
      step.blockage.waiting.push_back(other);
    }
  }

  const bool two_ranks = connecting ? call.communicator == pair_communicator : is_point_to_point(call.op);
  const std::vector<int> peer{call.peer};
  bool never_comes = false;
  for (const int rank : two_ranks ? peer : trace.groups.at(call.group).members) {
    if (rank < 0 || rank >= std::ssize(trace.ranks)) continue;
    // A rank that sends to itself must also make the other call of the pair.
    const bool alone = two_ranks && pairings.companions(caller).size() == 1;
    if (present.contains(rank) && !alone) continue;
    const RankRecord& record = trace.ranks[rank];
    if (!connecting && went_past(record, rank, pairing_key(caller.rank, call))) continue;
    step.blockage.awaited.insert(rank);
    never_comes = never_comes || record.state == HostState::exiting || record.state == HostState::finished;
    if (!step.next) step.next = holder_of(pairings, rank);
  }
  if (never_comes) step.next.reset();
  return step;
}

std::vector<Caller> pending_by_deadline(const Pairings& pairings) {
  const Trace& trace = pairings.trace();
  std::vector<Caller> pending;
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    for (const Event& event : trace.ranks[rank].events) {
      if (event.progress != Progress::completed) pending.push_back({rank, &event});
    }
  }
  std::ranges::sort(pending, {}, [&](const Caller& caller) {
    const Event& event = *caller.event;
    return std::tuple{event.time + trace.timeout_of(event), event.index, caller.rank};
  });
  return pending;
}

}  // namespace

WaitChain follow_waits(const Pairings& pairings) {
  std::set<const void*> tried;
  for (const Caller& pending : pending_by_deadline(pairings)) {
    std::optional<Caller> at = what_precedes(pairings, pending);
    if (!tried.insert(&pairings.companions(*at)).second) continue;
    WaitChain chain;
    std::map<const void*, std::size_t> positions;
    while (at) {
      const auto [seen, is_new] = positions.emplace(&pairings.companions(*at), chain.links.size());
      if (!is_new) {
        chain.cycle_start = seen->second;
        break;
      }
      Step step = examine(pairings, *at);
      if (step.blockage.awaited.empty() || step.blockage.waiting.empty()) break;
      chain.links.push_back(std::move(step.blockage));
      at = step.next;
    }
    if (!chain.links.empty()) return chain;
  }
  return {};
}

}  // namespace hangfuzz
