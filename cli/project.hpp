// The table [tool.hangfuzz] of the nearest pyproject.toml.
#pragma once

#include <string>
#include <vector>

#include "hangfuzz/trace/vocabulary.hpp"

namespace hangfuzz::cli {

// An option of the command line, as the file gives it.
struct Setting {
  std::string flag{};
  std::string value{};
  bool for_search = false;  // Only `fuzz` and `suite` take it.
};

struct ListedScript {
  std::string name{};
  std::vector<std::string> command{};  // The script, from the working folder, and its arguments.
  std::vector<Setting> settings{};
  Verdict expect = Verdict::ok;
};

struct Project {
  std::vector<Setting> settings{};
  std::vector<std::string> accepted{};  // Keys of findings.
  std::vector<ListedScript> scripts{};
};

// Looks in the working folder and those above it. Throws BadInput, naming the line.
Project read_project();

}  // namespace hangfuzz::cli
