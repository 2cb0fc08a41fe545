#include "hangfuzz/reports/escape.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace hangfuzz::reports {

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char byte : printable(text, Newlines::keep)) {
    if (std::string_view{"<>&\"'"}.find(byte) == std::string_view::npos) {
      escaped += byte;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(byte));
    }
  }
  return escaped;
}

std::string shell_quote(std::string_view word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@%=";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) return std::string{word};
  // Bytes that cannot be shown need the $'...' form, or the command that is shown would be another one.
  const bool showable = printable(word) == word;
  std::string quoted = showable ? "'" : "$'";
  for (const char byte : word) {
    const auto code = static_cast<unsigned char>(byte);
    if (showable) {
      quoted += byte == '\'' ? std::string{"'\\''"} : std::string{byte};
    } else {
      const bool literal = code >= 0x20U && code < 0x7fU && byte != '\'' && byte != '\\';
      quoted += literal ? std::string{byte} : fmt::format("\\{:03o}", code);
    }
  }
  return quoted + "'";
}

std::size_t columns_of(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, is_continuation));
}

std::string shorten(std::string_view text, std::size_t columns) {
  constexpr std::string_view ellipsis = "...";
  if (columns_of(text) <= columns) return std::string{text};
  std::size_t end = 0;
  for (std::size_t kept = ellipsis.size(); kept < columns; ++kept) {
    ++end;
    while (is_continuation(text[end])) ++end;
  }
  return std::string{text.substr(0, end)}.append(ellipsis);
}

}  // namespace hangfuzz::reports
