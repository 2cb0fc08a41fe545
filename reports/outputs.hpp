// The forms that a command writes besides its report on the terminal.
#pragma once

#include <span>
#include <string>

#include "hangfuzz/reports/report.hpp"

namespace hangfuzz::reports {

// Paths; an empty one is not written.
struct Outputs {
  std::string json{};
  std::string junit{};
  std::string sarif{};
  std::string html{};
  std::string perfetto{};
  std::string dumps{};  // A folder for Flight Recorder dumps of the run, or of the first finding's.
  bool github = false;  // Annotations, on standard output.

  // Whether a run without a finding should keep its trace, as Result::trace.
  [[nodiscard]] bool draw_the_run() const { return !html.empty() || !perfetto.empty() || !dumps.empty(); }
};

// Throws BadInput for paths that cannot be what the user meant.
void check_paths(const Outputs& outputs);

// Throws BadInput for one that could not be written, so that no search is made in vain. It changes no file.
void check_outputs_writable(const Outputs& outputs);

// Writes every file that it can. Returns why the others could not be written, or nothing.
[[nodiscard]] std::string write_outputs(const Outputs& outputs, std::span<const Report> reports);

// Reads what `--json` wrote. Throws BadInput, naming the file and the cause.
std::vector<Report> read_reports(const std::string& path);

}  // namespace hangfuzz::reports
