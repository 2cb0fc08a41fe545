#pragma once

#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::reports {

// Adds the usual fix, and what the bug looks like on real hardware. Both come from the pattern in the
// finding, so set its choices and its trace first. A hint that is already there stays; a second call adds
// nothing.
void advise(Finding& finding);
// The fix alone, for a user who has seen the real thing.
void suggest_fix(Finding& finding);

}  // namespace hangfuzz::reports
