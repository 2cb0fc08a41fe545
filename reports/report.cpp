#include "hangfuzz/reports/report.hpp"

namespace hangfuzz::reports {

Report report_of(const Result& result) {
  Report report{.result = result};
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

}  // namespace hangfuzz::reports
