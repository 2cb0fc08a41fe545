// A stored case may be older than the script's fix.
#pragma once

#include "hangfuzz/fuzz/branches.hpp"

namespace hangfuzz::fuzz {

// Leaves out each turn of a value that the turned ranks now share with others, as after an all-reduce.
// No real run could give them another number than the rest. It takes one to three runs for each turn.
Plan without_outdated_turns(Plan plan, const RunPlan& run);

}  // namespace hangfuzz::fuzz
