#pragma once

#include <span>
#include <string_view>

#include "hangfuzz/cli/options.hpp"
#include "hangfuzz/reports/report.hpp"

namespace hangfuzz::cli {

inline constexpr int exit_ok = 0;
inline constexpr int exit_finding = 1;
inline constexpr int exit_bad_input = 2;
inline constexpr int exit_inconclusive = 3;

// To standard output. Throws BadInput if it cannot be written.
void print(std::string_view text);

// Each adds the advice, prints the report, writes the files that were asked for, and returns the exit status.
int deliver(Result result, const Options& options);
int deliver(std::span<SuiteEntry> suite, const Options& options);
// The same for reports that are complete already: one result, or a suite's.
int deliver(std::span<const reports::Report> all, const Options& options);

}  // namespace hangfuzz::cli
