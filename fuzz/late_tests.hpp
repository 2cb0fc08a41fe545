// Brings forward the tests that advance with the step: a period, the end of a warm-up, a limit.
#pragma once

#include <vector>

#include "hangfuzz/fuzz/branches.hpp"

namespace hangfuzz::fuzz {

// One for each outcome that the run was too short for, and one for each two periods that never met in it.
std::vector<sim::PointVisits> jumps_of_counters(const Surveys& surveys);

}  // namespace hangfuzz::fuzz
