#include "hangfuzz/trace/slip.hpp"

#include <algorithm>

namespace hangfuzz {
namespace {

// The rank's collectives on the communicator, from `last` backwards. The first is null if it never made it.
std::vector<const Event*> history(const RankRecord& record, const Call& last) {
  std::vector<const Event*> events;
  for (auto event = record.events.rbegin(); event != record.events.rend(); ++event) {
    const Call& call = event->call;
    if (!is_collective(call.op) || call.group != last.group || call.communicator != last.communicator ||
        call.sequence > last.sequence) {
      continue;
    }
    if (events.empty() && call.sequence + 1 == last.sequence) events.push_back(nullptr);
    if (call.sequence + events.size() != last.sequence) break;
    events.push_back(&*event);
  }
  return events;
}

bool alike(const Event* left, const Event* right) {
  return left != nullptr && right != nullptr && same_line(left->call.site, right->call.site) &&
         difference(left->call, right->call) == Difference::none;
}

// How many calls back `ahead` made `extra` calls that `other` did not, or 0.
std::size_t distance_to_slip(const std::vector<const Event*>& ahead, const std::vector<const Event*>& other,
                             std::size_t extra) {
  std::size_t earliest = 0;
  for (std::size_t back = extra; back < std::min(ahead.size(), other.size()); ++back) {
    if (!alike(ahead[back - extra], other[back])) break;
    if (!same_line(ahead[back]->call.site, other[back]->call.site)) earliest = back;
  }
  // In a loop of several calls any shift by its period lines up, so the ranks must have been in step before.
  const std::size_t before = earliest + 1;
  const bool from_the_start = earliest != 0 && ahead[earliest]->call.sequence == 1;
  const bool in_step = before < std::min(ahead.size(), other.size()) && alike(ahead[before], other[before]);
  return from_the_start || in_step ? earliest : 0;
}

}  // namespace

std::vector<Caller> find_slip(const Pairings& pairings, const Caller& caller, int other_rank) {
  constexpr std::size_t max_extra_calls = 8;
  const Call& call = caller.event->call;
  if (!is_collective(call.op)) return {};
  const auto mine = history(pairings.trace().ranks[caller.rank], call);
  const auto theirs = history(pairings.trace().ranks[other_rank], call);
  for (std::size_t extra = 1; extra <= max_extra_calls; ++extra) {
    const auto back = std::max(distance_to_slip(mine, theirs, extra), distance_to_slip(theirs, mine, extra));
    if (back != 0) return pairings.companions({caller.rank, mine[back]});
  }
  return {};
}

}  // namespace hangfuzz
