// Names the test at which a finding's ranks parted.
#pragma once

#include <vector>

#include "hangfuzz/fuzz/branches.hpp"
#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::fuzz {

// Runs the plan with its tests logged. A test counts only if the finding goes away in a control run in which
// all ranks take one rank's outcome of it. Empty if there is none.
std::vector<Decision> deciding_tests(const Plan& plan, const RunPlan& run);

}  // namespace hangfuzz::fuzz
