// What the formats for files render: a result with its timelines. A suite is several.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/reports/timeline.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::reports {

struct Report {
  Result result{};
  // One for each finding, without lanes if it has no trace. A result without findings may have its run's.
  std::vector<Timeline> timelines{};
  std::optional<Verdict> expected{};  // Set for an entry of a suite.
  double seconds = 0;

  [[nodiscard]] bool passed() const { return result.verdict() == expected.value_or(Verdict::ok); }
};

inline bool is_suite(std::span<const Report> reports) {
  return reports.size() != 1 || reports.front().expected;
}

Report report_of(const Result& result);
Report report_of(const SuiteEntry& entry);

// "3 passed, 1 failed", or for one result what it came to.
std::string conclusion_of(std::span<const Report> reports);

// The `--json` document, and back. It keeps the timelines and the quoted source, so that every other form
// can be made from it later and elsewhere. Reading makes that source the one that is quoted; it throws
// BadInput.
std::string to_saved(std::span<const Report> reports);
std::vector<Report> from_saved(std::string_view text);

std::string to_html(std::span<const Report> reports);
std::string to_junit(std::span<const Report> reports);
std::string to_sarif(std::span<const Report> reports);
// GitHub Actions' workflow commands, for standard output.
std::string to_github(std::span<const Report> reports);
// The Trace Event format, which Perfetto opens.
std::string to_perfetto(std::span<const Report> reports);

}  // namespace hangfuzz::reports
