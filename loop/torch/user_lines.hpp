// Not public: the user's lines on the stack, for code that LibTorch calls and that can be given no Site.
#pragma once

#include <vector>

#include "hangfuzz/trace/site.hpp"

namespace hangfuzz::libtorch::detail {

// Innermost first. Code without line tables has none; linking hangfuzz::torch asks for them.
std::vector<Site> user_lines();
// The innermost, or an unknown site.
Site user_line();

}  // namespace hangfuzz::libtorch::detail
