#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hangfuzz {

// "; did you mean 'x'?" for the known name nearest to a mistyped one, or "" if none is near.
std::string did_you_mean(std::string_view typed, std::span<const std::string> known);

}  // namespace hangfuzz
