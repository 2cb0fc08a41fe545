#pragma once

#include <string>
#include <vector>

#include "hangfuzz/dumps/assemble.hpp"
#include "hangfuzz/trace/pairings.hpp"

namespace hangfuzz::dumps {

// The bugs in the job's own code that would leave the same dumps as hardware that stalls these paired
// calls.
std::vector<std::string> doubts_about(const Assembly& assembly, const std::vector<Caller>& callers);

}  // namespace hangfuzz::dumps
