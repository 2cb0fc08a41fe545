#include "hangfuzz/cli/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "hangfuzz/reports/advice.hpp"
#include "hangfuzz/reports/text.hpp"
#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/json.hpp"

namespace hangfuzz::cli {
namespace {

void complete(Result& result, const Options& options) {
  result.program = options.program;
  for (Finding& finding : result.findings) reports::advise(finding);
}

reports::TextStyle style_for(const Options& options) {
  return {.color = reports::wants_color(STDOUT_FILENO), .frames = options.frames};
}

Json suite_json(std::span<const SuiteEntry> suite) {
  Json results = Json::array();
  for (const SuiteEntry& entry : suite) {
    Json& result = results.emplace_back(entry.result);
    result["expected"] = name_of(entry.expected);
    result["passed"] = entry.passed();
  }
  return {{"format", result_format},
          {"command", "suite"},
          {"passed", std::ranges::all_of(suite, &SuiteEntry::passed)},
          {"results", std::move(results)}};
}

}  // namespace

int deliver(Result result, const Options& options) {
  complete(result, options);
  std::cout << reports::to_text(result, style_for(options)) << std::flush;
  if (!options.json.empty()) write_file(options.json, to_text(Json(result)) + "\n");
  if (result.verdict() == Verdict::ok) return exit_ok;
  return result.verdict() == Verdict::inconclusive ? exit_inconclusive : exit_finding;
}

int deliver(std::span<SuiteEntry> suite, const Options& options) {
  for (SuiteEntry& entry : suite) complete(entry.result, options);
  std::cout << reports::to_text(suite, style_for(options)) << std::flush;
  if (!options.json.empty()) write_file(options.json, to_text(suite_json(suite)) + "\n");
  const auto wrong = [](const SuiteEntry& entry) {
    return !entry.passed() && entry.result.verdict() != Verdict::inconclusive;
  };
  if (std::ranges::any_of(suite, wrong)) return exit_finding;
  return std::ranges::all_of(suite, &SuiteEntry::passed) ? exit_ok : exit_inconclusive;
}

}  // namespace hangfuzz::cli
