#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hangfuzz/fuzz/space.hpp"

namespace hangfuzz::fuzz {

struct BoundaryPlans {
  std::vector<Plan> plans{};
  std::uint64_t kinds = 0;  // This many at the front are the likeliest turns, and the first of each kind.
};

// Every single choice at a boundary of these plain runs: the first and last visit and those next to a change
// in the call pattern, on rank 1, rank 0 and the last rank. The points take turns, so that a small budget
// tries each of them. Every kind has one plan before any has two, except in the `older_order`, which a
// progress file of the first release counts on.
BoundaryPlans boundary_plans(std::span<const Space> plain_runs, bool older_order);

}  // namespace hangfuzz::fuzz
