#include "hangfuzz/sim/snapshot.hpp"

#include <algorithm>

namespace hangfuzz::sim {
namespace {

Event event_of(const Engine& engine, const Operation& operation) {
  Event event{
      .call = operation.call, .index = operation.index, .time = operation.time, .timeout = operation.timeout};
  if (const auto progress = engine.all_ranks[operation.rank]->progress_on_host(operation)) {
    event.progress = *progress;
  } else if (operation.finished) {
    // Data that still lies in a buffer has reached nobody, and neither has a call that turned out to
    // disagree.
    if (!operation.buffered && !operation.meeting->disagrees) event.progress = Progress::completed;
  } else if (!operation.started) {
    const Operation* holder = engine.streams.holding_call(operation.stream);
    if (holder != nullptr && holder != &operation) event.behind = holder->index;
  }
  return event;
}

}  // namespace

Trace snapshot(Engine& engine) {
  Trace trace;
  for (const auto& group : engine.groups.all()) {
    const detail::GroupSpec& spec = group->info.spec();
    trace.groups.push_back(
        {spec.name, spec.members, spec.backend, spec.timeout, group->site, group->rendezvous});
  }

  trace.ranks.reserve(engine.world_size);
  for (const auto& rank : engine.ranks()) trace.ranks.push_back(rank->record());
  engine.streams.operations().for_each_live([&](const Operation& operation) {
    auto& events = trace.ranks[operation.rank].events;
    const auto place = std::ranges::lower_bound(events, operation.index, {}, &Event::index);
    if (place != events.end() && place->index == operation.index) {
      *place = event_of(engine, operation);
    } else {
      events.insert(place, event_of(engine, operation));
    }
  });
  return trace;
}

}  // namespace hangfuzz::sim
