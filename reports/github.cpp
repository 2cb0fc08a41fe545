// GitHub Actions' annotations: an error on the likeliest line, and a notice on each other side's.
#include <fmt/core.h>

#include "hangfuzz/reports/decisions.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/report.hpp"
#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/reports/wording.hpp"

namespace hangfuzz::reports {
namespace {

constexpr std::size_t max_notices = 3;
constexpr std::size_t max_unchecked = 10;  // GitHub shows no more notices for a step.

std::string encode(std::string_view text, std::string_view special) {
  std::string encoded;
  for (const char byte : printable(text, Newlines::keep)) {
    const bool plain = special.find(byte) == std::string_view::npos;
    encoded += plain ? std::string{byte} : fmt::format("%{:02X}", static_cast<int>(byte));
  }
  return encoded;
}

std::string annotation(std::string_view level, const Site& site, std::string_view title,
                       std::string_view message) {
  constexpr std::string_view in_property = "%\n:,";
  const std::string place =
      site.known()
          ? fmt::format("file={},line={},", encode(repository_path(site.file), in_property), site.line)
          : "";
  return fmt::format("::{} {}title=hangfuzz {}::{}\n", level, place, encode(title, in_property),
                     encode(message, "%\n"));
}

std::string annotations_of(const Result& result, const Finding& finding) {
  const Site chief = chief_site(finding);
  const auto kind = name_of(finding.kind);
  std::string text = annotation(finding.kind == Verdict::inconclusive ? "warning" : "error", chief, kind,
                                brief_of(result, finding));
  const auto notice = [&](const Site& site, std::string_view label) {
    if (site.known() && !same_line(site, chief))
      text += annotation("notice", site, kind, fmt::format("{}; see {}", label, to_string(chief)));
  };
  for (const DecidingTest test : tests_of(finding)) notice(test.front().site, describe(finding, test));
  for (const RankCall& side : first(first_sides(finding), max_notices + 1))
    notice(side.call.site, label_of(finding, side));
  return text;
}

}  // namespace

std::string to_github(std::span<const Report> reports) {
  std::string text;
  for (const Report& report : reports) {
    const Result& result = report.result;
    const std::vector<Unchecked> unchecked = unchecked_in(result);
    for (const Unchecked& gap : first(unchecked, max_unchecked)) {
      text += annotation("notice", gap.site, "did not check", printable(gap.text));
    }
    for (const Warning& warning : result.warnings)
      text += annotation("warning", warning.site, "warning", printable(describe(warning)));
    if (report.passed()) continue;
    if (result.verdict() == Verdict::ok)
      text += annotation("error", Site::unknown(), "suite",
                         missed_expectation(result, report.expected.value_or(Verdict::ok)));
    for (const auto* findings : {&result.findings, &result.inconclusive}) {
      for (const Finding& finding : *findings) text += annotations_of(result, finding);
    }
  }
  return text;
}

}  // namespace hangfuzz::reports
