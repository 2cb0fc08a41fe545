// One self-contained page. It is complete without its script, which only adds the source panel and the keys.
#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/reports/decisions.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/html/lanes.hpp"
#include "hangfuzz/reports/report.hpp"
#include "hangfuzz/reports/turns.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/diagnosis.hpp"

namespace hangfuzz::reports {
namespace {

using namespace html;

constexpr std::string_view style =
#include "page.css.inc"
    ;
constexpr std::string_view script =
#include "page.js.inc"
    ;

constexpr std::size_t max_page_cells = 4000;  // Shared by the page's timelines.
constexpr std::size_t min_timeline_cells = 60;
constexpr std::size_t max_on_page = 12;
constexpr std::size_t max_quoted_sides = 4;

std::string_view class_of(Verdict verdict) {
  if (verdict == Verdict::ok) return "good";
  return verdict == Verdict::inconclusive ? "unsure" : "bad";
}

std::string badge(Verdict verdict) {
  return tag("span", name_of(verdict), fmt::format(R"(class="badge {}")", class_of(verdict)));
}

std::string rest_of(std::size_t total, std::size_t shown) {
  return total <= shown
             ? ""
             : tag("p", fmt::format("and {} more", with_commas(total - shown)), R"(class="faint")");
}

class PageWriter {
 public:
  explicit PageWriter(std::span<const Report> reports) : reports_(reports) {
    std::size_t timelines = 0;
    for (const Report& report : reports) timelines += report.timelines.size();
    max_cells_ = std::max(max_page_cells / std::max<std::size_t>(timelines, 1), min_timeline_cells);
  }

  std::string write() {
    const bool suite = is_suite(reports_);
    const std::string title = conclusion_of(reports_);
    for (const Report& report : reports_) {
      if (suite) open_entry(report);
      write_report(report);
      if (suite) body_ += "</details>\n";
    }
    return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hangfuzz: {0}</title><style>{1}</style></head>
<body><header><h1><b>hangfuzz</b> {0}</h1><button id="theme" hidden>Light / dark</button></header>
<main>{2}</main>
<dialog id="source" aria-label="Source"><form method="dialog"><button>Close</button></form><div></div></dialog>
{3}<script>{4}</script></body></html>
)",
                       escape_markup(printable(title)), style, body_, snippets_.templates(), script);
  }

 private:
  void open_entry(const Report& report) {
    body_ += fmt::format(
        "<details{}><summary>{} {} {}</summary>", report.passed() ? "" : " open",
        tag("span", report.passed() ? "pass" : "FAIL",
            report.passed() ? R"(class="badge good")" : R"(class="badge bad")"),
        tag("b", describe(report.result.job)),
        tag("span",
            fmt::format("{}, expected {}; {}", name_of(report.result.verdict()),
                        name_of(report.expected.value_or(Verdict::ok)), counted(report.result.runs, "run")),
            R"(class="faint")"));
  }

  void write_report(const Report& report) {
    const Result& result = report.result;
    const auto timeline = [&](std::size_t at) {
      return at < report.timelines.size() ? &report.timelines[at] : nullptr;
    };
    for (std::size_t at = 0; at < result.findings.size(); ++at)
      write_finding(result, result.findings[at], timeline(at));
    for (const Finding& run : result.inconclusive) write_finding(result, run, nullptr);
    if (result.findings.empty()) {
      body_ += fmt::format("<section><h2>{} {}</h2>", badge(result.verdict()),
                           escape_markup(conclusion_of(result)));
      write_timeline(timeline(0), {});
      body_ += "</section>\n";
    }
    if (!result.warnings.empty()) {
      body_ += "<section><h2>Warnings</h2>";
      for (const Warning& warning : result.warnings) body_ += tag("p", describe(warning));
      body_ += "</section>\n";
    }
    write_handled(result.handled.errors);
    write_unchecked(unchecked_in(result));
    write_coverage(result);
    if (result.notes.empty()) return;
    body_ += "<section><h2>Notes</h2>";
    for (const std::string& note : result.notes) body_ += tag("p", note);
    body_ += "</section>\n";
  }

  void write_handled(std::span<const HandledError> errors) {
    if (errors.empty()) return;
    body_ += "<section><h2>Errors that stopped the job after a variation</h2>";
    for (const HandledError& error : errors) {
      body_ += tag("p", join({error.summary, to_string(error.site)}, ", at "));
      if (!error.traceback.empty()) body_ += tag("pre", error.traceback, R"(tabindex="0")");
    }
    body_ += "</section>\n";
  }

  void write_finding(const Result& result, const Finding& finding, const Timeline* timeline) {
    body_ += fmt::format(R"(<section class="finding"><h2>{} {}</h2>{})", badge(finding.kind),
                         escape_markup(finding.summary),
                         tag("p", "in " + setting_of(result, finding), R"(class="faint")"));
    write_tests(finding);
    if (has_further_hint(finding))
      body_ += fmt::format(R"(<p class="help"><b>Usual fix</b> {}</p>)", escape_markup(finding.hint));
    write_choices(finding.choices);
    write_sides(finding, title_of_slip, finding.slip, true);
    write_sides(finding, title_of_cause(finding), finding.cause, finding.slip.empty());
    if (!finding.detail.empty()) body_ += tag("pre", finding.detail, R"(tabindex="0")");
    write_waits(finding);
    if (!write_timeline(timeline, finding.waits)) {
      write_sides(finding, "Last calls that the ranks agreed on", finding.agreed, false);
      write_sides(finding, "Where the ranks end up", finding.stuck, false);
    }
    for (const std::string& note : finding.notes)
      body_ += fmt::format("<p><b>Note</b> {}</p>", escape_markup(note));
    if (!finding.case_path.empty()) {
      body_ += fmt::format("<p><b>Replay</b> {}</p>",
                           tag("code", replay_command(result, finding), R"(class="command")"));
    }
    body_ += "</section>\n";
  }

  void write_tests(const Finding& finding) {
    const std::vector<DecidingTest> tests = tests_of(finding);
    if (tests.empty()) return;
    write_test(title_of_test, tests.front());
    body_ += tag("p", control_run) + fmt::format(R"(<p class="help"><b>Fix</b> {}</p>)",
                                                 escape_markup(how_to_agree(tests.front().front())));
    if (tests.size() > 1) write_test(title_of_earlier_test, tests[1]);
  }

  void write_test(std::string_view title, DecidingTest test) {
    const Site& site = test.front().site;
    body_ +=
        fmt::format("{}<p>{}</p>{}<ul>", tag("h3", title), snippets_.link(site), snippets_.listing(site));
    for (const Decision& side : test.first(std::min(test.size(), max_on_page)))
      body_ += tag("li", describe(side));
    body_ += "</ul>" + rest_of(test.size(), max_on_page);
  }

  void write_choices(const std::vector<AppliedChoice>& choices) {
    if (choices.empty()) return;
    body_ += "<h3>It happens when</h3><ul>";
    for (const AppliedChoice& applied : first(choices, max_on_page)) {
      const std::string caveat = caveat_of(applied);
      body_ += fmt::format("<li>{} {}{}</li>", escape_markup(describe(applied)), snippets_.link(applied.site),
                           caveat.empty() ? "" : tag("div", "This " + caveat, R"(class="faint")"));
    }
    body_ += "</ul>" + rest_of(choices.size(), max_on_page);
  }

  void write_sides(const Finding& finding, std::string_view title, const std::vector<RankCall>& sides,
                   bool quote) {
    if (sides.empty()) return;
    body_ += tag("h3", title) + R"(<div class="sides">)";
    for (const RankCall& side : first(sides, max_on_page)) {
      const Site& site = side.call.site;
      const auto why = reason_for(site);
      body_ += fmt::format("<div><p>{} {}</p><p>{} {}</p>{}</div>", tag("b", phrase(side.ranks)),
                           tag("code", describe(finding, side)), snippets_.link(site), tag("small", why),
                           quote && sides.size() <= max_quoted_sides ? snippets_.listing(site) : "");
    }
    body_ += "</div>" + rest_of(sides.size(), max_on_page);
  }

  void write_waits(const Finding& finding) {
    if (finding.waits.empty()) return;
    const bool cycle = waits_in_cycle(finding);
    body_ += cycle ? "<h3>The cycle of waits</h3>" : "<h3>Who waits for whom</h3>";
    body_ += R"(<ol class="waits">)";
    bool in_cycle = false;
    for (const Wait& wait : first(finding.waits, max_on_page)) {
      const bool opens = cycle && !in_cycle &&
                         std::ranges::any_of(finding.waits.back().awaited.to_vector(),
                                             [&](int rank) { return wait.waiting.ranks.contains(rank); });
      in_cycle = in_cycle || opens;
      body_ += fmt::format(R"(<li class="{}{}">{} in {} {}</li>)", in_cycle ? "cycle" : "",
                           opens ? " opens" : "", tag("b", describe(wait)),
                           tag("code", describe(wait.waiting)), snippets_.link(wait.waiting.call.site));
    }
    body_ += "</ol>" + rest_of(finding.waits.size(), max_on_page);
  }

  bool write_timeline(const Timeline* timeline, const std::vector<Wait>& waits) {
    if (timeline == nullptr || timeline->lanes.empty()) return false;
    body_ += "<h3>Timeline</h3>" + lanes_table(*timeline, waits, max_cells_, snippets_);
    return true;
  }

  void write_unchecked(const std::vector<Unchecked>& all) {
    if (all.empty()) return;
    body_ += R"(<section class="unchecked"><h2>What was not checked</h2><ul>)";
    for (const auto& [text, site] : all)
      body_ += fmt::format("<li>{} {}</li>", escape_markup(text), snippets_.link(site));
    body_ += "</ul></section>\n";
  }

  void write_coverage(const Result& result) {
    const Coverage& coverage = result.coverage;
    const auto remarks = remarks_on(coverage);
    if (coverage.points.empty() && remarks.empty()) return;
    body_ +=
        "<section>" + tag("h2", result.runs > 1 ? "What the search covered" : "What a search would vary");
    if (!coverage.points.empty()) {
      body_ +=
          R"(<div class="scroll"><table class="coverage"><thead><tr><th>point</th><th>kind</th><th>runs reached</th>)"
          "<th>runs varied</th><th>at</th></tr></thead><tbody>";
      for (const PointCoverage& point : fold_turns(coverage.points)) {
        body_ +=
            fmt::format("<tr>{}{}{}{}<td>{}</td></tr>", tag("td", point.point), tag("td", point.kind),
                        tag("td", with_commas(point.reached)),
                        tag("td", with_commas(point.varied), point.varied == 0 ? R"(class="never")" : ""),
                        snippets_.link(point.site));
      }
      body_ += "</tbody></table></div>";
    }
    for (const std::string& remark : remarks) body_ += tag("p", remark, R"(class="faint")");
    body_ += "</section>\n";
  }

  std::span<const Report> reports_;
  std::size_t max_cells_ = 0;
  Snippets snippets_;
  std::string body_;
};

}  // namespace

std::string to_html(std::span<const Report> reports) { return PageWriter{reports}.write(); }

}  // namespace hangfuzz::reports
