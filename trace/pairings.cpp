#include "hangfuzz/trace/pairings.hpp"

#include <algorithm>

namespace hangfuzz {
namespace {

PairingKey connection_key(const Caller& caller) {
  const Call& call = caller.event->call;
  PairingKey key{.group = call.group, .communicator = call.communicator};
  if (call.communicator == pair_communicator) {
    key.source = std::min(caller.rank, call.peer);
    key.destination = std::max(caller.rank, call.peer);
  }
  return key;
}

template <class T>
void keep_if_equal(T& kept, T other, T otherwise) {
  if (kept != other) kept = otherwise;
}

}  // namespace

Pairings::Pairings(const Trace& trace) : trace_(&trace) {
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    for (const Event& event : trace.ranks[rank].events) {
      const Caller caller{rank, &event};
      calls_[pairing_key(rank, event.call)].push_back(caller);
      if (event.progress == Progress::connecting) connections_[connection_key(caller)].push_back(caller);
    }
  }
}

const std::vector<Caller>& Pairings::companions(const Caller& caller) const {
  if (caller.event->progress == Progress::connecting) return connections_.at(connection_key(caller));
  return calls_.at(pairing_key(caller.rank, caller.event->call));
}

const Event* Pairings::find(int rank, std::uint64_t index) const {
  const auto& events = trace_->ranks[rank].events;
  const auto found = std::ranges::lower_bound(events, index, {}, &Event::index);
  return found != events.end() && found->index == index ? &*found : nullptr;
}

void Sides::add(const Caller& caller) {
  add(caller.rank, caller.event->call, is_connecting(caller.event->progress));
}

void Sides::add(int rank, const Call& call, bool connecting) {
  Call shown = detail_ == Detail::arguments ? call : Call{};
  // Without a line, only the group tells the world's calls from a subgroup's.
  if (!call.site.known() && call.group != no_group && trace_->groups.at(call.group).name == "world") {
    shown.group = call.group;
  }
  const Key key{call.op,     call.site.line, call.site.file,  call.site.origin,
                connecting,  shown.listed,   shown.group,     shown.communicator,
                shown.count, shown.dtype,    shown.reduction, has_root(call.op) ? shown.peer : no_rank};
  const auto [found, is_new] = sides_.try_emplace(key);
  RankCall& side = found->second;
  side.ranks.insert(rank);
  if (is_new) {
    side.call = call;
    side.connecting = connecting;
    return;
  }
  keep_if_equal(side.call.group, call.group, no_group);
  keep_if_equal(side.call.peer, call.peer, no_rank);
  keep_if_equal(side.call.device, call.device, host_device);
  keep_if_equal(side.call.count, call.count, any_count);
  keep_if_equal(side.call.sequence, call.sequence, std::uint64_t{0});
  keep_if_equal(side.call.tag, call.tag, 0);
}

std::vector<RankCall> Sides::take() && {
  std::vector<RankCall> sides;
  sides.reserve(sides_.size());
  for (auto& [key, side] : sides_) {
    if (side.call.group != no_group) side.group = trace_->groups.at(side.call.group).name;
    sides.push_back(std::move(side));
  }
  std::ranges::stable_sort(sides, {}, [](const RankCall& side) { return side.ranks.first(); });
  return sides;
}

std::vector<RankCall> sides_of(const Trace& trace, std::span<const Caller> callers) {
  Sides sides{trace, Sides::Detail::arguments};
  for (const Caller& caller : callers) sides.add(caller);
  return std::move(sides).take();
}

}  // namespace hangfuzz
