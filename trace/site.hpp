#pragma once

#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>

namespace hangfuzz {

// Public: a line of the user's code. Write `Site site = {}` as a helper's last parameter and pass it on, and
// reports name the helper's caller. The strings are never freed: they are literals, or come from intern().
struct Site {
  // NOLINTNEXTLINE(google-explicit-constructor): `= {}` must capture the caller's line.
  constexpr Site(std::source_location where = std::source_location::current())
      : file(where.file_name()), line(where.line()) {}
  constexpr Site(const char* path, std::uint32_t number) : file(path), line(number) {}
  static constexpr Site unknown() { return {"", 0}; }

  // The same line, noting which library step made the call on its behalf (see origins.hpp).
  [[nodiscard]] constexpr Site via(const char* step) const {
    Site site = *this;
    site.origin = step;
    return site;
  }
  [[nodiscard]] constexpr bool known() const { return line != 0; }

  const char* file;
  const char* origin = "";
  const char* frames = "";  // Library frames beneath the line, outermost first, one per line of text.
  // "package/file.py:123": the innermost frame outside torch, the standard library and hangfuzz, where that
  // is not the user's line.
  const char* library = "";
  std::uint32_t line;
  std::uint32_t callers = 0;  // In a simulated script, a digest of the lines that led here. It is not stored.
};

// "train.py:38", or "" for an unknown site.
std::string to_string(const Site& site);
bool same_line(const Site& left, const Site& right);

// A copy of `text` that lives as long as the process. Equal texts share one copy. Thread-safe.
const char* intern(std::string_view text);

}  // namespace hangfuzz
