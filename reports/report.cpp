#include "hangfuzz/reports/report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/reports/keys.hpp"
#include "hangfuzz/reports/wording.hpp"

namespace hangfuzz::reports {

Report report_of(const Result& result) {
  Report report{.result = result};
  fill_in_keys(report.result);
  for (const Finding& finding : result.findings) {
    report.timelines.push_back(finding.trace ? timeline_of(*finding.trace, &finding) : Timeline{});
  }
  if (result.findings.empty() && result.trace)
    report.timelines.push_back(timeline_of(*result.trace, nullptr));
  return report;
}

Report report_of(const SuiteEntry& entry) {
  Report report = report_of(entry.result);
  report.expected = entry.expected;
  report.seconds = entry.seconds;
  return report;
}

std::string conclusion_of(std::span<const Report> reports) {
  if (!is_suite(reports)) return conclusion_of(reports.front().result);
  const auto passed = std::ranges::count_if(reports, &Report::passed);
  Shard shard;
  for (const Report& report : reports) {
    if (report.result.shard.count > 1) shard = report.result.shard;
  }
  return fmt::format("{} passed, {} failed{}", passed, std::ssize(reports) - passed, only_in(shard));
}

}  // namespace hangfuzz::reports
