#include "hangfuzz/cli/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <iostream>
#include <system_error>

#include "hangfuzz/reports/advice.hpp"
#include "hangfuzz/reports/outcome.hpp"
#include "hangfuzz/reports/text.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::cli {
namespace {

void complete(Result& result, const Options& options) {
  result.program = options.program;
  const auto advise = result.command == "real" ? reports::suggest_fix : reports::advise;
  for (Finding& finding : result.findings) advise(finding);
}

// Returns the problem, if there is one. A reader that has left, as `head` does, is none.
std::string try_to_print(std::string_view text) {
  const bool written =
      std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (written || errno == EPIPE) return {};
  const std::string cause = std::generic_category().message(errno);
  std::cerr << text;
  return "cannot write to standard output: " + cause;
}

}  // namespace

void print(std::string_view text) {
  if (const std::string problem = try_to_print(text); !problem.empty()) throw BadInput{problem};
}

int deliver(std::span<const reports::Report> all, const Options& options) {
  const reports::TextStyle style{
      .color = reports::wants_color(STDOUT_FILENO), .frames = options.frames, .coverage = options.coverage};
  const std::string annotations = options.outputs.github ? reports::to_github(all) : "";
  const std::string unprinted = try_to_print(reports::to_text(all, style) + annotations);
  const std::string unwritten = reports::write_outputs(options.outputs, all);
  if (!unprinted.empty() || !unwritten.empty()) throw BadInput{reports::join({unprinted, unwritten}, "; ")};
  const reports::Outcome outcome = reports::outcome_of(all);
  const auto has_warning = [](const reports::Report& report) { return !report.result.warnings.empty(); };
  if (outcome == reports::Outcome::failed || (options.strict && std::ranges::any_of(all, has_warning)))
    return exit_finding;
  return outcome == reports::Outcome::passed ? exit_ok : exit_inconclusive;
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
