// The report for a terminal.
#pragma once

#include <span>
#include <string>

#include "hangfuzz/reports/report.hpp"

namespace hangfuzz::reports {

struct TextStyle {
  bool color = false;
  bool frames = false;  // Show the library frames beneath each of the user's lines.
  bool coverage =
      false;  // Show the tables of what was varied and what never ran, and not a few lines on them.
};

std::string to_text(const Result& result, const TextStyle& style = {});
// One finding of the result, or one of its inconclusive runs.
std::string to_text(const Result& result, const Finding& finding, const TextStyle& style = {});
// For a suite: a line for each entry, the full report of each that was not as expected, and the totals.
std::string to_text(std::span<const Report> reports, const TextStyle& style = {});

// Whether `descriptor` is a terminal on which the user wants colour.
bool wants_color(int descriptor);

}  // namespace hangfuzz::reports
