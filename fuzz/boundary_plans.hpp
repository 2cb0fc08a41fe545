#pragma once

#include <span>
#include <vector>

#include "hangfuzz/fuzz/space.hpp"

namespace hangfuzz::fuzz {

// Every single choice at a boundary of these plain runs: the first and last visit and those next to a change
// in the call pattern, on rank 1, rank 0 and the last rank. The points take turns, so that a small budget
// tries each of them.
std::vector<Plan> boundary_plans(std::span<const Space> plain_runs);

}  // namespace hangfuzz::fuzz
