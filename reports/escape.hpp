// Users' text stays text: names, paths and source lines pass through here on their way into any format.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hangfuzz::reports {

enum class Newlines : bool { escape, keep };

// Valid UTF-8 that cannot steer a terminal or reorder a line: stray bytes, control characters and
// direction overrides are spelt out, as in "\x1b".
std::string printable(std::string_view text, Newlines newlines = Newlines::escape);
// For the content and the quoted attributes of XML and HTML.
std::string escape_markup(std::string_view text);
// One word of a POSIX shell command.
std::string shell_quote(std::string_view word);

// Both take printable text, and count one column for each character.
std::size_t columns_of(std::string_view text);
std::string shorten(std::string_view text, std::size_t columns);

}  // namespace hangfuzz::reports
