#include "hangfuzz/trace/printable.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace hangfuzz {
namespace {

struct Character {
  char32_t code = 0;
  std::size_t bytes = 0;  // 0 if the text does not begin with valid UTF-8.
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80U) return {lead, 1};
  if (lead < 0xc2U || lead > 0xf4U) return {};
  const std::size_t bytes = 2U + (lead >= 0xe0U ? 1U : 0U) + (lead >= 0xf0U ? 1U : 0U);
  if (text.size() < bytes) return {};
  char32_t code = lead & (0x7fU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if (!is_continuation(byte)) return {};
    code = (code << 6U) | (static_cast<unsigned char>(byte) & 0x3fU);
  }
  constexpr std::array<char32_t, 3> smallest{0x80, 0x800, 0x10000};
  if (code < smallest.at(bytes - 2) || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return {};
  return {code, bytes};
}

constexpr bool is_unsafe(char32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool forbidden_in_xml = code == 0xfffe || code == 0xffff;
  return control || reorders || forbidden_in_xml;
}

}  // namespace

std::string printable(std::string_view text, Newlines newlines) {
  std::string shown;
  shown.reserve(text.size());
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    if (bytes == 0) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    } else if (code == '\n') {
      shown += newlines == Newlines::keep ? "\n" : "\\n";
    } else if (code == '\t') {
      shown += "    ";
    } else if (is_unsafe(code)) {
      const auto number = static_cast<unsigned>(code);
      shown += bytes == 1 ? fmt::format("\\x{:02x}", number) : fmt::format("\\u{:04x}", number);
    } else {
      shown += text.substr(0, bytes);
    }
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return shown;
}

}  // namespace hangfuzz
