// The stated limits. Past one of them comes a refusal that names it.
#pragma once

#include <cstddef>

namespace hangfuzz::limits {

inline constexpr int ranks = 1 << 20;
inline constexpr int json_nesting = 64;
inline constexpr std::size_t json_values = std::size_t{1} << 24U;
inline constexpr std::size_t json_keys = 1024;  // In one object.
inline constexpr std::size_t document_bytes = std::size_t{256} << 20U;
inline constexpr std::size_t edited_bytes = std::size_t{8}
                                            << 20U;  // A file that people edit, such as a case.
inline constexpr std::size_t choices = 10'000;

}  // namespace hangfuzz::limits
