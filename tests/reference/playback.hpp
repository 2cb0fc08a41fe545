// From a script to a loop, and from a loop's plain run to a script.
#pragma once

#include "hangfuzz/loop/loop.hpp"
#include "reference/script.hpp"

namespace hangfuzz::reference {

// Each action is at the line of its index + 1. The script must outlive the loop.
Loop as_loop(const Script& script);

// What each rank does when nothing is varied. Throws if that run has a finding.
Script record(const Loop& loop, Backend backend, int ranks);

}  // namespace hangfuzz::reference
