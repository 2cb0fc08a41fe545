// The table [tool.hangfuzz] of the nearest pyproject.toml. All throw BadInput, naming the line.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "hangfuzz/cli/options.hpp"
#include "hangfuzz/trace/vocabulary.hpp"

namespace hangfuzz::cli {

// An option of the command line, as the file gives it.
struct Setting {
  std::string flag{};
  std::string value{};      // Empty for an empty list, which asks for the default.
  bool for_search = false;  // Only `fuzz` and `suite` take it.
};

struct ListedScript {
  std::string name{};
  std::vector<std::string> command{};  // The script, from the working folder, and its arguments.
  std::vector<Setting> settings{};     // Its own, then the project's.
  Verdict expect = Verdict::ok;
};

struct Project {
  bool has_table = false;
  std::vector<Setting> settings{};
  std::vector<std::string> accepted{};  // Keys of findings.
  std::vector<ListedScript> scripts{};
};

// Looks in the working folder and those above it.
Project read_project();

// The options, with the first setting for each flag that the command line does not give.
Options with_settings(const Options& options, std::span<const Setting> settings);

}  // namespace hangfuzz::cli
