#pragma once

#include <string>

#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::reports {

// The usual fix for the finding's pattern. Empty if it shows none clearly: a wrong hint is worse than none.
std::string hint_for(const Finding& finding);

}  // namespace hangfuzz::reports
