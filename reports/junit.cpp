// JUnit XML, within what both Ant's schema and Jenkins's allow. A target is one test, so that its name stays
// the same whatever is found.
#include <fmt/core.h>

#include <array>
#include <ctime>

#include "hangfuzz/reports/decisions.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/report.hpp"
#include "hangfuzz/reports/text.hpp"
#include "hangfuzz/reports/wording.hpp"

namespace hangfuzz::reports {
namespace {

std::string now() {
  const std::time_t time = std::time(nullptr);
  std::tm parts{};
  gmtime_r(&time, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", &parts)};
}

std::string attribute(std::string_view text) { return escape_markup(printable(text)); }

std::string message_of(const Report& report) {
  const Result& result = report.result;
  std::string message = conclusion_of(result);
  if (!result.inconclusive.empty()) message = result.inconclusive.front().summary;
  if (!result.findings.empty()) {
    const Finding& finding = result.findings.front();
    message = finding.summary;
    if (const auto tests = tests_of(finding); !tests.empty())
      message += "; " + describe(finding, tests.front());
  }
  return report.expected ? fmt::format("expected {}: {}", name_of(*report.expected), message) : message;
}

}  // namespace

std::string to_junit(std::span<const Report> reports) {
  std::string cases;
  std::string unchecked;  // Ant's schema allows no output inside a test.
  int failures = 0;
  int errors = 0;
  double seconds = 0;
  for (const Report& report : reports) {
    const Result& result = report.result;
    seconds += report.seconds;
    const std::string name = describe(result.job);
    for (const auto& [text, site] : unchecked_in(result)) {
      unchecked += attribute(join({name, to_string(site), text}, ": ")) + '\n';
    }
    cases += fmt::format(R"(    <testcase classname="hangfuzz" name="{}" time="{:.3f}")",
                         attribute(name.empty() ? result.command : name), report.seconds);
    if (report.passed()) {
      cases += "/>\n";
      continue;
    }
    const bool judged = result.verdict() != Verdict::inconclusive;
    ++(judged ? failures : errors);
    cases += fmt::format(">\n      <{0} type=\"{1}\" message=\"{2}\">{3}</{0}>\n    </testcase>\n",
                         judged ? "failure" : "error", name_of(result.verdict()),
                         attribute(message_of(report)), escape_markup(to_text(result, {.coverage = true})));
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="hangfuzz" package="hangfuzz" id="0" hostname="localhost" timestamp="{}" tests="{}" failures="{}" errors="{}" skipped="0" time="{:.3f}">
    <properties/>
{}    <system-out>{}</system-out>
    <system-err/>
  </testsuite>
</testsuites>
)",
                     now(), reports.size(), failures, errors, seconds, cases, unchecked);
}

}  // namespace hangfuzz::reports
