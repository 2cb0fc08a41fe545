// Brings forward the tests that advance with the step: a period, the end of a warm-up, a limit.
#pragma once

#include <vector>

#include "hangfuzz/fuzz/branches.hpp"

namespace hangfuzz::fuzz {

// One for each outcome that the run was too short for, and one for each two periods that never met in it.
std::vector<sim::PointVisits> jumps_of_counters(const Surveys& surveys);

// The same for the tests with these keys, which only the run of a jump came to. Each overrides that jump.
std::vector<sim::PointVisits> jumps_behind(const Choice& jump, const TestLog& log,
                                           const std::set<std::string>& keys);

}  // namespace hangfuzz::fuzz
