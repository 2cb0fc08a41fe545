// The user's source, for quoting.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/trace/site.hpp"

namespace hangfuzz::reports {

// Makes a file that is compiled into the program quotable. Both texts must last as long as the process.
// Returns true, so that it can initialise a static.
bool embed_source(std::string_view path, std::string_view text);

struct SourceLine {
  std::uint32_t number = 0;
  std::string text{};  // Printable.
};

// Reads each file once. Only files that are named like source code are read, since a site may come from a
// stranger's result or dump.
class Sources {
 public:
  // Empty if the file or the line is not there.
  std::string line(const Site& site);
  std::vector<SourceLine> around(const Site& site, std::uint32_t radius);
  // The lines that open the branches and loops around the site, innermost first, as indentation shows them.
  std::vector<SourceLine> enclosing(const Site& site);

 private:
  const std::vector<std::string>& lines_of(std::string_view path);

  std::map<std::string, std::vector<std::string>, std::less<>> files_;
};

std::size_t indentation_of(std::string_view line);
std::vector<std::string_view> split_lines(std::string_view text);

}  // namespace hangfuzz::reports
