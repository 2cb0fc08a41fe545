// Users' text stays text: names, paths and source lines pass through here on their way into any format.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "hangfuzz/trace/printable.hpp"

namespace hangfuzz::reports {

// For the content and the quoted attributes of XML and HTML.
std::string escape_markup(std::string_view text);
// One word of a POSIX shell command.
std::string shell_quote(std::string_view word);

// Both take printable text, and count one column for each character.
std::size_t columns_of(std::string_view text);
std::string shorten(std::string_view text, std::size_t columns);

}  // namespace hangfuzz::reports
