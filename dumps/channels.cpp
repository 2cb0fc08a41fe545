#include "hangfuzz/dumps/channels.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "hangfuzz/trace/matching.hpp"

namespace hangfuzz::dumps {
namespace {

struct Channel {
  std::vector<Event*> sends{};
  std::vector<Event*> receives{};
};

bool is_done(const Event* event) { return event->progress == Progress::completed; }

void number_from_start(const Channel& channel, Backend backend) {
  for (const auto* side : {&channel.sends, &channel.receives}) {
    std::uint64_t sequence = 0;
    for (Event* event : *side) event->call.sequence = ++sequence;
  }
  if (backend != Backend::gloo) return;
  // Gloo pairs by tags, which dumps lack, so finished calls that differ may have paired another way.
  for (std::size_t at = 0; at < std::min(channel.sends.size(), channel.receives.size()); ++at) {
    Event* send = channel.sends[at];
    Event* receive = channel.receives[at];
    if (is_done(send) && is_done(receive) && difference(send->call, receive->call) != Difference::none) {
      send->call.sequence = receive->call.sequence = 0;
    }
  }
}

// Finished calls have met their partners, so the first open send pairs with the first open receive.
void number_open_calls(const Channel& channel) {
  for (const auto* side : {&channel.sends, &channel.receives}) {
    std::uint64_t sequence = 0;
    for (Event* event : *side) event->call.sequence = is_done(event) ? 0 : ++sequence;
  }
}

// NCCL finishes a channel's transfers in order. One that a later one has passed was either not marked or
// never launched, so the count from the start is lost.
bool close_passed_calls(const Channel& channel) {
  bool closed = false;
  for (const auto* side : {&channel.sends, &channel.receives}) {
    for (auto event = std::find_if(side->rbegin(), side->rend(), is_done); event != side->rend(); ++event) {
      closed = closed || !is_done(*event);
      (*event)->progress = Progress::completed;
    }
  }
  return closed;
}

// A receive whose tensor was not recorded agrees with any send.
void fill_in_dtypes(const Channel& channel) {
  std::map<std::uint64_t, DType> sent;
  for (const Event* send : channel.sends) sent[send->call.sequence] = send->call.dtype;
  for (Event* receive : channel.receives) {
    const auto found = sent.find(receive->call.sequence);
    if (receive->call.count == any_count && found != sent.end()) receive->call.dtype = found->second;
  }
}

}  // namespace

void number_channels(Trace& trace, const RankSet& wrapped) {
  std::map<PairingKey, Channel> channels;
  std::set<int> receive_from_anyone;
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    for (Event& event : trace.ranks[rank].events) {
      if (!is_point_to_point(event.call.op)) continue;
      const auto& members = trace.groups[event.call.group].members;
      if (event.call.peer == no_rank && members.size() == 2)
        event.call.peer = members[members[0] == rank ? 1 : 0];
      if (event.call.peer == no_rank) receive_from_anyone.insert(rank);
      Channel& channel = channels[pairing_key(rank, event.call)];
      (event.call.op == Op::send ? channel.sends : channel.receives).push_back(&event);
    }
  }
  for (const auto& [key, channel] : channels) {
    const Backend backend = trace.groups[key.group].backend;
    const bool lost_count = backend == Backend::nccl && close_passed_calls(channel);
    const bool countable = !lost_count && !wrapped.contains(key.source) &&
                           !wrapped.contains(key.destination) &&
                           !receive_from_anyone.contains(key.destination);
    if (countable) {
      number_from_start(channel, backend);
    } else {
      number_open_calls(channel);
    }
    fill_in_dtypes(channel);
  }
}

}  // namespace hangfuzz::dumps
