// Finds by experiment which of a script's tests can go another way, and makes points that turn them.
//
// The logs of a plain run are compared between the ranks, and with those of runs that have other data, clocks
// and free memory. A test whose operand moves is turned on the ranks that hold that operand: on one if it is
// local, on all if it is replicated. A test of a counter is brought forward. Any other is structure.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "hangfuzz/sim/simulator.hpp"
#include "hangfuzz/trace/test_log.hpp"

namespace hangfuzz::fuzz {

using RunPlan = std::function<sim::Outcome(const Plan&)>;

struct Surveys {
  int world_size = 0;
  TestLog base{};
  TestLog other_data{};
  TestLog other_host{};  // Clocks, free memory and disk.
};

// Runs a plan that logs its tests, again if it shows libraries that matter. Those are added to the plan.
sim::Outcome run_with_libraries(Plan& plan, const RunPlan& run);

// `disabled_kinds` keep what they would move from moving.
Surveys survey_tests(const Plan& plan, const std::set<std::string>& disabled_kinds, const RunPlan& run);

// The most promising first.
std::vector<sim::PointVisits> branch_points(const Surveys& surveys);

// A turned test is a forced state. An exception or a mismatch of sizes in it may be none of the script's own.
void forgive_forced_errors(sim::Outcome& outcome);

}  // namespace hangfuzz::fuzz
