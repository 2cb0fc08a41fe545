// A second opinion on whether a script can hang or mismatch. It shares no code with the simulator, nor its
// design: it has no fibers, streams or clock. It works out which calls wait for which, and tries every
// combination of faults and every order of the accesses that ranks race on.
#pragma once

#include <optional>

#include "reference/script.hpp"

namespace hangfuzz::reference {

// The fewest variation points that must fire for it to end with calls that disagree, or with a rank or a call
// unfinished, if that is at most `limit`. Whatever NCCL may do comes free.
std::optional<int> fewest_faults(const Script& script, int limit);

}  // namespace hangfuzz::reference
