#include "hangfuzz/reports/text.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/reports/terminal.hpp"
#include "hangfuzz/reports/turns.hpp"
#include "hangfuzz/reports/wording.hpp"

namespace hangfuzz::reports {
namespace {

constexpr const char* coverage_offer = "--coverage shows what was varied, and where";

void write_coverage(Terminal& out, const Coverage& coverage) {
  constexpr std::size_t max_points = 30;
  const auto remarks = remarks_on(coverage);
  if (coverage.points.empty() && remarks.empty()) return;
  out.line({{"What the search covered", Ink::strong}});
  std::vector<Row> rows;
  const std::vector<PointCoverage> points = fold_turns(coverage.points);
  for (const PointCoverage& point : points) {
    if (rows.empty()) {
      rows.push_back({{"point", Ink::faint},
                      {"kind", Ink::faint},
                      {"runs reached", Ink::faint},
                      {"runs varied", Ink::faint},
                      {"at", Ink::faint}});
    }
    if (rows.size() > max_points) {
      rows.push_back({{"and " + counted(points.size() - max_points, "more point"), Ink::faint}});
      break;
    }
    rows.push_back(
        {{point.point},
         {point.kind},
         {fmt::format("{:>12}", with_commas(point.reached))},
         {fmt::format("{:>11}", with_commas(point.varied)), point.varied == 0 ? Ink::warning : Ink::plain},
         {place_of(point.site)}});
  }
  out.table(rows);
  for (const std::string& remark : remarks) out.paragraph({"  "}, {remark});
  out.line();
}

void write_never_run(Terminal& out, std::span<const WatchedLine> lines) {
  constexpr std::size_t max_lines = 20;
  if (lines.empty()) return;
  out.line({{"Lines that never ran, and so were not checked", Ink::warning}});
  Sources sources;
  std::vector<Row> rows;
  for (const auto& [site, holds] : lines.first(std::min(lines.size(), max_lines))) {
    constexpr std::size_t max_width = 60;
    std::string text = sources.line(site);
    text.erase(0, text.find_first_not_of(" \t"));
    if (text.size() > max_width) text = text.substr(0, text.rfind(' ', max_width)) + " ...";
    rows.push_back({{to_string(site)}, {holds}, {text, Ink::faint}});
  }
  if (lines.size() > max_lines)
    rows.push_back({{"and " + counted(lines.size() - max_lines, "more line"), Ink::faint}});
  out.table(rows);
  out.line();
}

void write_never_run_briefly(Terminal& out, const Result& result) {
  constexpr std::size_t max_named = 3;
  const std::vector<WatchedLine>& lines = result.coverage.never_run;
  if (lines.empty()) return;
  std::vector<std::string> named;
  for (const auto& [site, holds] : first(lines, max_named))
    named.push_back(fmt::format("{} ({})", to_string(site), holds));
  std::string text = fmt::format("{} that never ran: {}", counted(lines.size(), "line"), join(named, ", "));
  if (lines.size() > max_named) {
    text += fmt::format(" and {} more, which {} lists", with_commas(lines.size() - max_named),
                        result.command == "fuzz" ? "--coverage" : "--json");
  }
  out.paragraph({"not checked: ", Ink::warning}, {text});
}

// Stands in for the tables, so it must give every reason to doubt a clean result that they would.
void write_coverage_briefly(Terminal& out, const Result& result) {
  const Coverage& coverage = result.coverage;
  if (result.verdict() == Verdict::ok) write_never_run_briefly(out, result);
  if (result.command != "fuzz") return;
  if (result.findings.empty()) {
    if (!untried_of(result).empty()) {
      const bool has_many_ranks = !coverage.world_sizes.empty() && std::ranges::min(coverage.world_sizes) > 4;
      out.paragraph(
          {"not checked: ", Ink::warning},
          {fmt::format("{}; raise --runs or --time{}",
                       result.runs == 1 ? "any variation, since plain runs used up the budget"
                                        : "the variations listed as untried below",
                       has_many_ranks ? ", or lower -n, since most bugs need only two ranks" : "")});
    }
    const auto kinds = [](const std::vector<std::string>& names, const char* why) {
      return names.empty() ? "" : fmt::format("{} ({})", join(names, ", "), why);
    };
    const std::string unvaried =
        join({kinds(coverage.disabled_kinds, "switched off"),
              kinds(coverage.unreached_kinds, "no run reached a place to vary them")},
             "; ");
    if (!unvaried.empty()) out.paragraph({"not varied: ", Ink::frame}, {unvaried});
  }
  const std::string sizes =
      coverage.world_sizes.empty() ? "" : "searched at -n " + to_string(RankSet::of(coverage.world_sizes));
  out.paragraph({"note: ", Ink::frame}, {join({sizes, coverage_offer}, "; ")});
}

void write_coverage_tables(Terminal& out, const Result& result) {
  if (result.command == "fuzz") write_coverage(out, result.coverage);
  if (result.verdict() == Verdict::ok) write_never_run(out, result.coverage.never_run);
}

// Its start has the user's lines, and its end the error.
void write_traceback(Terminal& out, std::string_view traceback, bool is_whole) {
  constexpr std::size_t at_each_end = 6;
  const auto lines = split_lines(traceback);
  const std::size_t left_out = is_whole ? 0 : lines.size() - std::min(lines.size(), 2 * at_each_end);
  for (std::size_t index = 0; index < lines.size(); ++index) {
    if (left_out > 0 && index == at_each_end) {
      out.line({{"  " + counted(left_out, "line") + " left out; --frames shows all", Ink::faint}});
      index += left_out;
    }
    out.line({{"  | ", Ink::frame}, {lines[index]}});
  }
}

void write_handled(Terminal& out, std::span<const HandledError> errors, const TextStyle& style) {
  if (errors.empty()) return;
  out.line({{"Errors that stopped the job after a variation, and are no finding", Ink::warning}});
  for (const HandledError& error : errors) {
    out.line({{"  " + join({error.summary, to_string(error.site)}, ", at "), Ink::strong}});
    for (const AppliedChoice& applied : error.choices) out.paragraph({"  when "}, {describe(applied)});
    write_traceback(out, error.traceback, style.frames);
    out.line();
  }
}

void write_warnings(Terminal& out, const Result& result) {
  for (const Warning& warning : result.warnings)
    out.paragraph({"warning: ", Ink::warning}, {describe(warning)});
}

void write_cuts(Terminal& out, const Result& result) {
  for (const std::string& what : result.cut) out.paragraph({"cut: ", Ink::warning}, {what});
}

// What a suite says of an entry that passed, beyond its row. Often nothing.
std::string caveats_of_pass(const Result& result, const TextStyle& style) {
  const bool clean = result.verdict() == Verdict::ok;
  Terminal out{style.color};
  write_handled(out, result.handled.errors, style);
  if (style.coverage) write_coverage_tables(out, result);
  write_warnings(out, result);
  if (clean) write_cuts(out, result);
  if (clean && !style.coverage) write_never_run_briefly(out, result);
  return out.take();
}

Ink ink_of(Verdict verdict) {
  if (verdict == Verdict::ok) return Ink::good;
  return verdict == Verdict::inconclusive ? Ink::warning : Ink::error;
}

}  // namespace

std::string to_text(const Result& result, const TextStyle& style) {
  std::string text;
  for (const auto* findings : {&result.findings, &result.inconclusive}) {
    for (const Finding& finding : *findings) text += to_text(result, finding, style) + '\n';
  }
  Terminal out{style.color};
  write_handled(out, result.handled.errors, style);
  if (style.coverage) write_coverage_tables(out, result);
  write_warnings(out, result);
  write_cuts(out, result);
  for (const std::string& note : result.notes) out.paragraph({"note: ", Ink::frame}, {note});
  if (result.shard.count > 1) out.paragraph({"note: ", Ink::frame}, {caveat_of(result.shard)});
  if (!style.coverage) write_coverage_briefly(out, result);
  out.line({{name_of(result.verdict()), ink_of(result.verdict())}, {": " + conclusion_of(result)}});
  return text + out.take();
}

std::string to_text(std::span<const Report> reports, const TextStyle& style) {
  if (!is_suite(reports)) return to_text(reports.front().result, style);
  Terminal out{style.color};
  std::vector<Row> rows;
  for (const Report& entry : reports) {
    std::string verdict{name_of(entry.result.verdict())};
    if (!entry.passed())
      verdict += fmt::format(", expected {}", name_of(entry.expected.value_or(Verdict::ok)));
    rows.push_back({entry.passed() ? Span{"pass", Ink::good} : Span{"FAIL", Ink::error},
                    {describe(entry.result.job)},
                    {verdict},
                    {counted(entry.result.runs, "run"), Ink::faint},
                    {fmt::format("{:.2f} s", entry.seconds), Ink::faint}});
    if (const std::string untried = untried_of(entry.result); !untried.empty())
      rows.back().emplace_back(untried, Ink::warning);
  }
  out.table(rows);
  std::string text = out.take();
  for (const Report& entry : reports) {
    if (!entry.passed()) {
      text += '\n' + to_text(entry.result, style);
    } else if (const std::string caveats = caveats_of_pass(entry.result, style); !caveats.empty()) {
      out.line();
      out.line({{"In " + describe(entry.result.job), Ink::strong}});
      text += out.take() + caveats;
    }
  }
  Terminal totals{style.color};
  totals.line();
  if (!style.coverage) totals.paragraph({"note: ", Ink::frame}, {coverage_offer});
  totals.line(
      {{conclusion_of(reports), std::ranges::all_of(reports, &Report::passed) ? Ink::good : Ink::error}});
  return text + totals.take();
}

bool wants_color(int descriptor) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets these.
    return std::string_view{value == nullptr ? "" : value};
  };
  return isatty(descriptor) == 1 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

}  // namespace hangfuzz::reports
