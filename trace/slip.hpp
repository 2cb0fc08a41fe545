#pragma once

#include <vector>

#include "hangfuzz/trace/pairings.hpp"

namespace hangfuzz {

// Ranks can fall out of step unseen, when an extra call is paired with one of the same shape. Given the
// collective at which that came to light, returns the callers at which it began, or nothing.
//
// Lines that merely differ prove nothing. It counts only if, from there on, one rank's lines are exactly the
// other's a few calls late.
std::vector<Caller> find_slip(const Pairings& pairings, const Caller& caller, int other_rank);

}  // namespace hangfuzz
