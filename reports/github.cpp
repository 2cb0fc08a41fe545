// GitHub Actions' annotations: an error on the likeliest line, and a notice on each other side's.
#include <fmt/core.h>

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
  const RankCall* chief = chief_side(finding);
  const auto kind = name_of(finding.kind);
  std::string text =
      annotation(finding.kind == Verdict::inconclusive ? "warning" : "error",
                 chief == nullptr ? Site::unknown() : chief->call.site, kind, brief_of(result, finding));
  for (const RankCall& side : first(first_sides(finding), max_notices + 1)) {
    if (chief == nullptr || !side.call.site.known() || same_line(side.call.site, chief->call.site)) continue;
    text += annotation("notice", side.call.site, kind,
                       fmt::format("{}; see {}", label_of(finding, side), to_string(chief->call.site)));
  }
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
