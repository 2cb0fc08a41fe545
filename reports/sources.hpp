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

// Quote this text for `path`, whatever is on the disk: a file that is compiled into the program, or what a
// saved result kept of one. Returns true, so that it can initialise a static.
bool provide_source(std::string path, std::string text);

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
  std::vector<SourceLine> around(const Site& site);
  // The lines that open the blocks around the site, up to its function, innermost first, by indentation.
  std::vector<SourceLine> outline(const Site& site);
  // Those of them that open a branch or a loop.
  std::vector<SourceLine> enclosing(const Site& site);

 private:
  const std::vector<std::string>& lines_of(std::string_view path);

  std::map<std::string, std::vector<std::string>, std::less<>> files_;
};

// The path from the root of the repository that holds the file, as CI services want it; else as it is.
std::string repository_path(std::string_view file);

std::size_t indentation_of(std::string_view line);
std::vector<std::string_view> split_lines(std::string_view text);

}  // namespace hangfuzz::reports
