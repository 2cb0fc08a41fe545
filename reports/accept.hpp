#pragma once

#include <span>
#include <string>

#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::reports {

// Moves the findings that the project accepts into notes, and gives each of the others its key.
void accept_findings(Result& result, std::span<const std::string> accepted);

}  // namespace hangfuzz::reports
