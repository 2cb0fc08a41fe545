#include "hangfuzz/dumps/one_job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace hangfuzz::dumps {
namespace {

// Clocks of one cluster are assumed to agree this well.
constexpr double clock_tolerance_seconds = 10;

[[noreturn]] void refuse(const Dump& one, const Dump& other, std::string_view why) {
  throw BadInput{fmt::format("'{}' and '{}' are from different jobs: {}", one.path, other.path, why)};
}

std::size_t world_size_in(const Dump& dump) {
  return static_cast<std::size_t>(std::ranges::count(std::string_view{dump.world}, ',')) + 1;
}

bool same_recorder(const Dump& one, const Dump& other) {
  return one.events.empty() || other.events.empty() || one.recorder == other.recorder;
}

// A call's time, to the nanosecond, identifies it.
bool share_a_call(const Dump& one, const Dump& other) {
  const auto holds_first_of = [](const Dump& older, const Dump& newer) {
    return std::ranges::find(older.events, newer.events.front().time, &Event::time) != older.events.end();
  };
  return one.events.empty() || other.events.empty() || holds_first_of(one, other) ||
         holds_first_of(other, one);
}

auto fullness_of(const Dump& dump) {
  return std::pair{dump.events.empty() ? 0 : dump.events.back().time, dump.has_stacks};
}

void drop_repeats(std::vector<Dump>& dumps) {
  std::ranges::stable_sort(dumps, {}, &Dump::rank);
  std::vector<Dump> kept;
  for (Dump& dump : dumps) {
    const auto own = std::ranges::equal_range(kept, dump.rank, {}, &Dump::rank);
    const auto twin =
        std::ranges::find_if(own, [&](const Dump& other) { return same_recorder(dump, other); });
    if (twin == own.end()) {
      kept.push_back(std::move(dump));
    } else if (!share_a_call(*twin, dump)) {
      refuse(*twin, dump,
             fmt::format("both are named as rank {}'s, and they have no call in common", dump.rank));
    } else if (fullness_of(dump) > fullness_of(*twin)) {
      *twin = std::move(dump);
    }
  }
  dumps = std::move(kept);
}

void check_worlds(const std::vector<Dump>& dumps) {
  const auto states_world = [](const Dump& dump) { return dump.world_is_certain && *dump.world != '\0'; };
  const auto first = std::ranges::find_if(dumps, states_world);
  if (first == dumps.end()) return;
  const std::size_t size = world_size_in(*first);
  for (const Dump& dump : dumps) {
    if (states_world(dump) && dump.world != first->world) {
      refuse(*first, dump, fmt::format("one has {} ranks and the other {}", size, world_size_in(dump)));
    }
    if (static_cast<std::size_t>(dump.rank) >= size) {
      throw BadInput{fmt::format("'{}' is named as rank {}'s dump, but '{}' is from a job of {} ranks",
                                 dump.path, dump.rank, first->path, size)};
    }
  }
}

// Ranks that finished collectives together were alive at the same time.
void check_times(const std::vector<Dump>& dumps) {
  struct Extremes {
    const Dump* ends_first = nullptr;
    const Dump* starts_last = nullptr;
    double end = 0;
    double start = 0;
  };
  std::map<std::tuple<std::string_view, Backend, const char*>, Extremes> groups;
  for (const Dump& dump : dumps) {
    if (dump.cut_short) continue;
    std::vector<int> finished(dump.groups.size());
    for (std::size_t at = 0; at < dump.events.size(); ++at) {
      const Call& call = dump.events[at].call;
      if (is_collective(call.op) && !has_root(call.op) && dump.extras[at].seen >= Seen::retired)
        ++finished[call.group];
    }
    for (std::size_t at = 0; at < dump.groups.size(); ++at) {
      const DumpGroup& group = dump.groups[at];
      if (finished[at] < 2 || group.first_time == 0) continue;
      Extremes& seen = groups[{group.name, group.backend, group.members}];
      if (seen.ends_first == nullptr || group.last_time < seen.end)
        std::tie(seen.ends_first, seen.end) = std::pair{&dump, group.last_time};
      if (group.first_time > seen.start)
        std::tie(seen.starts_last, seen.start) = std::pair{&dump, group.first_time};
    }
  }
  for (const auto& [name, seen] : groups) {
    const bool worlds_differ = seen.ends_first->world != seen.starts_last->world;
    const double gap = seen.start - seen.end;
    if (gap <= (worlds_differ ? 0 : clock_tolerance_seconds)) continue;
    refuse(
        *seen.ends_first, *seen.starts_last,
        fmt::format("the first ends {:.0f} s before the second begins (if only their nodes' clocks differ, "
                    "pass --ignore-clocks)",
                    gap));
  }
}

}  // namespace

void keep_one_job(std::vector<Dump>& dumps, Clocks clocks) {
  drop_repeats(dumps);
  check_worlds(dumps);
  if (clocks == Clocks::trust) check_times(dumps);
}

}  // namespace hangfuzz::dumps
