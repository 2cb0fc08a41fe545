#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "hangfuzz/trace/pairings.hpp"

namespace hangfuzz {

// A call that cannot finish.
struct Blockage {
  std::vector<Caller> waiting{};  // The ranks that are in it.
  RankSet awaited{};              // Those that have not made it, or have it queued behind another.
};

// Each blockage waits for a rank that is held by the next.
struct WaitChain {
  std::vector<Blockage> links{};
  // Where the last link leads back to. Without it, that link waits for a rank that no call holds.
  std::optional<std::size_t> cycle_start{};
};

// Follows the waits from the most overdue call. No links if no pending call waits for any rank.
WaitChain follow_waits(const Pairings& pairings);

}  // namespace hangfuzz
