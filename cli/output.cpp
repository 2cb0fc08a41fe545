#include "hangfuzz/cli/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "hangfuzz/reports/advice.hpp"
#include "hangfuzz/reports/text.hpp"

namespace hangfuzz::cli {
namespace {

void complete(Result& result, const Options& options) {
  result.program = options.program;
  const auto advise = result.command == "real" ? reports::suggest_fix : reports::advise;
  for (Finding& finding : result.findings) advise(finding);
}

}  // namespace

int deliver(std::span<const reports::Report> all, const Options& options) {
  const reports::TextStyle style{.color = reports::wants_color(STDOUT_FILENO), .frames = options.frames};
  std::cout << reports::to_text(all, style) << std::flush;
  reports::write_outputs(options.outputs, all);
  const auto wrong = [](const reports::Report& report) {
    return !report.passed() && report.result.verdict() != Verdict::inconclusive;
  };
  if (std::ranges::any_of(all, wrong)) return exit_finding;
  return std::ranges::all_of(all, &reports::Report::passed) ? exit_ok : exit_inconclusive;
}

int deliver(Result result, const Options& options) {
  complete(result, options);
  return deliver(std::vector{reports::report_of(result)}, options);
}

int deliver(std::span<SuiteEntry> suite, const Options& options) {
  std::vector<reports::Report> all;
  for (SuiteEntry& entry : suite) {
    complete(entry.result, options);
    all.push_back(reports::report_of(entry));
  }
  return deliver(all, options);
}

}  // namespace hangfuzz::cli
