// The stated limits. Past one of them comes a refusal that names it.
#pragma once

#include <cstddef>

namespace hangfuzz::limits {

inline constexpr int ranks = 1 << 20;
inline constexpr int json_nesting = 64;
inline constexpr std::size_t document_bytes = std::size_t{256} << 20U;
inline constexpr std::size_t choices = 10'000;

}  // namespace hangfuzz::limits
