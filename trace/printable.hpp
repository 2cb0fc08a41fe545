#pragma once

#include <string>
#include <string_view>

namespace hangfuzz {

enum class Newlines : bool { escape, keep };

// Valid UTF-8 that cannot steer a terminal or reorder a line: stray bytes, control characters and
// direction overrides are spelt out, as in "\x1b".
std::string printable(std::string_view text, Newlines newlines = Newlines::escape);

// Whether a byte of UTF-8 is not the first of its character.
constexpr bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U; }

}  // namespace hangfuzz
