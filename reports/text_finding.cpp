// One finding as a compiler would report it: the line to change and its help, then the context. Lists are
// capped, so it fits a screen at any rank count.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "hangfuzz/reports/decisions.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/pattern.hpp"
#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/reports/terminal.hpp"
#include "hangfuzz/reports/text.hpp"
#include "hangfuzz/reports/wording.hpp"

namespace hangfuzz::reports {
namespace {

constexpr std::size_t max_agreed = 2;
constexpr std::size_t max_sides = 4;
constexpr std::size_t max_listed = 6;
constexpr std::size_t max_detail_lines = 30;

class FindingWriter {
 public:
  FindingWriter(const Finding& finding, const TextStyle& style)
      : finding_(finding), frames_(style.frames), out_(style.color) {}

  std::string write(const Result& result) {
    const bool judged = finding_.kind != Verdict::inconclusive;
    out_.line({judged ? Span{fmt::format("error[{}]", name_of(finding_.kind)), Ink::error}
                      : Span{"inconclusive", Ink::warning},
               {": " + finding_.summary, Ink::strong}});
    out_.line({{"  in " + setting_of(result, finding_), Ink::faint}});
    write_lead();
    write_choices();
    write_calls();
    if (!finding_.decided.empty()) write_excerpts(first_sides(finding_));
    write_detail();
    write_endings();
    write_advice(replay_command(result, finding_));
    return out_.take();
  }

 private:
  void heading(std::string_view title) {
    out_.line();
    out_.line({{title, Ink::strong}});
  }

  void write_rest(std::size_t total, std::size_t shown, std::string_view noun) {
    if (total > shown) out_.line({{"  and " + counted(total - shown, noun), Ink::faint}});
  }

  void write_lead() {
    if (!finding_.decided.empty()) return write_tests();
    if (write_excerpts(first_sides(finding_))) {
      // The headline names later calls than these.
      if (!finding_.slip.empty())
        out_.paragraph({"  "}, {"The ranks slip out of step here, and the bug only shows at a later call."});
    } else if (!first_sides(finding_).empty()) {
      write_first_sides();  // With no source to quote, the table gives the lines.
      led_with_table_ = true;
    } else {
      write_excerpts(finding_.stuck);
    }
    write_hint();
  }

  void write_hint() {
    if (has_further_hint(finding_)) out_.paragraph({"  help: ", Ink::good}, {finding_.hint});
  }

  void write_tests() {
    const std::vector<DecidingTest> tests = tests_of(finding_);
    heading(title_of_test);
    write_test(tests.front());
    out_.paragraph({"  "}, {control_run});
    out_.paragraph({"  help: ", Ink::good}, {how_to_agree(tests.front().front())});
    write_hint();
    if (tests.size() == 1) return;
    heading(title_of_earlier_test);
    write_test(tests[1]);
  }

  void write_test(DecidingTest test) {
    const Site& site = test.front().site;
    quoted_tests_.emplace(site.file, site.line);
    const std::string margin(std::to_string(site.line).size() + 2, ' ');
    const Span gutter{margin + " | ", Ink::frame};
    out_.line({{margin + "--> ", Ink::frame}, {place_of(site)}});
    if (const std::string text = sources_.line(site); !text.empty())
      out_.line({{fmt::format("  {} | ", site.line), Ink::frame}, {text.substr(indentation_of(text))}});
    if (*site.library != '\0') out_.line({gutter, {fmt::format("the test is in {}", site.library)}});
    for (const Decision& side : test.first(std::min(test.size(), max_listed)))
      out_.line({gutter, {"^^^ " + describe(side), Ink::error}});
    write_rest(test.size(), max_listed, "more group");
  }

  void write_choices() {
    if (finding_.choices.empty()) return;
    heading("It happens when");
    std::vector<std::string> caveats;
    for (const AppliedChoice& applied : first(finding_.choices, max_listed)) {
      const std::string place = place_of(applied.site);
      const std::string where = place.empty() ? "" : fmt::format(" ({})", place);
      out_.paragraph({"  - "}, {describe(applied) + where, Ink::warning});
    }
    write_rest(finding_.choices.size(), max_listed, "more choice");
    for (const AppliedChoice& applied : finding_.choices) {
      const std::string caveat = caveat_of(applied);
      if (caveat.empty() || std::ranges::find(caveats, caveat) != caveats.end()) continue;
      caveats.push_back(caveat);
      out_.paragraph({"    "}, {"this " + caveat});
    }
  }

  static std::string number_of(const RankCall& side) {
    return side.call.sequence == 0 ? "" : fmt::format("#{}", side.call.sequence);
  }

  static std::string number_of(const std::vector<RankCall>& sides) {
    const auto numbered = std::ranges::max_element(sides, {}, [](auto& side) { return side.call.sequence; });
    return number_of(*numbered);
  }

  [[nodiscard]] bool fit_side_by_side(const std::vector<RankCall>& sides) const {
    std::size_t columns = 0;
    for (const RankCall& side : sides) {
      columns += 4 + std::max({phrase(side.ranks).size(), describe(finding_, side).size(),
                               to_string(side.call.site).size()});
    }
    return sides.size() > 1 && sides.size() <= max_sides && columns + 12 <= Terminal::width;
  }

  void write_sides(const std::vector<RankCall>& sides) {
    std::vector<Row> rows;
    if (fit_side_by_side(sides)) {
      rows = {{{""}}, {{number_of(sides), Ink::faint}}, {{""}}};
      for (const RankCall& side : sides) {
        if (&side != &sides.front()) {
          for (Row& row : rows) row.emplace_back("|", Ink::frame);
        }
        rows[0].emplace_back(phrase(side.ranks), Ink::strong);
        rows[1].emplace_back(describe(finding_, side), Ink::error);
        rows[2].emplace_back(to_string(side.call.site));
      }
      if (chief_side(finding_) == nullptr) rows.pop_back();
    } else {
      for (const RankCall& side : first(sides, max_listed)) {
        rows.push_back({{number_of(side), Ink::faint},
                        {phrase(side.ranks), Ink::strong},
                        {describe(finding_, side), Ink::error},
                        {to_string(side.call.site)}});
      }
    }
    out_.table(rows);
    write_rest(sides.size(), max_listed, "more group");
  }

  void write_calls() {
    if (!finding_.agreed.empty()) {
      heading("Last calls that the ranks agreed on");
      std::vector<Row> rows;
      for (const RankCall& call :
           std::span{finding_.agreed}.last(std::min(finding_.agreed.size(), max_agreed))) {
        rows.push_back({{number_of(call), Ink::faint},
                        {describe(call)},
                        {to_string(call.call.site)},
                        {reason_for(call.call.site), Ink::faint}});
      }
      out_.table(rows);
    }
    if (!led_with_table_) write_first_sides();
    if (finding_.slip.empty() || finding_.cause.empty()) return;
    heading(title_of_cause(finding_));
    write_sides(finding_.cause);
  }

  void write_first_sides() {
    if (first_sides(finding_).empty()) return;
    heading(finding_.slip.empty() ? title_of_cause(finding_) : title_of_slip);
    write_sides(first_sides(finding_));
  }

  struct QuotedLine {
    std::string text{};
    std::vector<const RankCall*> sides{};
  };
  using QuotedFile = std::map<std::uint32_t, QuotedLine>;

  // Each side's line, under the branch or loop that leads to it: that is usually the line to change.
  // False if there is nothing to quote.
  bool write_excerpts(const std::vector<RankCall>& sides) {
    std::vector<std::pair<Site, QuotedFile>> files;
    for (const RankCall& side : first(sides, max_sides)) {
      const Site& site = side.call.site;
      const std::string text = sources_.line(site);
      const bool explained =
          !reason_for(site).empty() || *site.library != '\0' || (frames_ && *site.frames != '\0');
      if (text.empty() && !explained) continue;
      auto file = std::ranges::find_if(
          files, [&](auto& seen) { return std::string_view{seen.first.file} == site.file; });
      if (file == files.end()) file = files.insert(file, {site, {}});
      file->second[site.line].text = text;
      file->second[site.line].sides.push_back(&side);
      const auto quote = [&](const SourceLine& line) {
        if (!quoted_tests_.contains({site.file, line.number})) file->second[line.number].text = line.text;
      };
      if (const auto enclosing = sources_.enclosing(site); !enclosing.empty()) quote(enclosing.front());
      if (const auto guard = Pattern{finding_}.guard_of(side)) quote(*guard);
    }
    if (!files.empty()) out_.line();
    for (const auto& [site, lines] : files) write_excerpt(site, lines);
    return !files.empty();
  }

  void write_excerpt(const Site& site, const QuotedFile& lines) {
    const std::size_t digits = std::to_string(lines.rbegin()->first).size() + 2;
    std::size_t common = std::string::npos;
    for (const auto& [number, line] : lines) {
      if (!line.text.empty()) common = std::min(common, indentation_of(line.text));
    }
    const Span gutter{std::string(digits, ' ') + " | ", Ink::frame};
    if (site.known()) out_.line({{std::string(digits, ' ') + "--> ", Ink::frame}, {to_string(site)}});
    std::uint32_t after_label = 0;
    for (const auto& [number, line] : lines) {
      if (after_label != 0 && number > after_label)
        out_.line({{fmt::format("{:>{}}", "...", digits + 1), Ink::frame}});
      const auto code = std::string_view{line.text}.substr(std::min(common, line.text.size()));
      if (!code.empty()) out_.line({{fmt::format("{:>{}} | ", number, digits), Ink::frame}, {code}});
      for (const RankCall* side : line.sides) write_label(gutter, indentation_of(code), *side);
      after_label = line.sides.empty() ? 0 : number + 1;
    }
  }

  void write_label(const Span& gutter, std::size_t indentation, const RankCall& side) {
    const std::string margin(indentation, ' ');
    const Span label{fmt::format("{}^^^ {}: {}", margin, phrase(side.ranks), describe(finding_, side)),
                     Ink::error};
    const auto why = reason_for(side.call.site);
    if (why.empty() || gutter.text.size() + label.text.size() + why.size() < Terminal::width) {
      out_.line({gutter, label, {why.empty() ? "" : fmt::format(" ({})", why)}});
    } else {
      out_.line({gutter, label});
      out_.line({gutter, {fmt::format("{}    {}", margin, why)}});
    }
    std::string_view link = "in";
    for (const std::string& line : library_lines(side.call.site)) {
      out_.line({gutter, {fmt::format("{}    {} {}", margin, link, line)}});
      if (frames_) break;
      link = "from";
    }
    if (!frames_) return;
    for (const auto frame : split_lines(side.call.site.frames)) {
      out_.line({gutter, {fmt::format("{}    {}", margin, frame), Ink::faint}});
    }
  }

  // The end of a traceback says the most.
  void write_detail() {
    const auto lines = split_lines(finding_.detail);
    if (lines.empty()) return;
    out_.line();
    const std::size_t shown = frames_ ? lines.size() : std::min(lines.size(), max_detail_lines);
    if (shown < lines.size())
      out_.line({{"  " + counted(lines.size() - shown, "earlier line") + " left out", Ink::faint}});
    for (const auto line : std::span{lines}.last(shown)) out_.line({{"  | ", Ink::frame}, {line}});
  }

  void write_endings() {
    const auto exits = [](const RankCall& side) { return side.call.op == Op::exit; };
    if (finding_.waits.empty() && std::ranges::all_of(finding_.stuck, exits)) return;
    const bool paired = finding_.kind == Verdict::mismatch && finding_.waits.empty();
    heading(paired ? "Where the ranks end up, if these calls never finish" : "Where the ranks end up");
    std::vector<Row> rows;
    for (const RankCall& side : first(finding_.stuck, max_listed)) {
      rows.push_back({{phrase(side.ranks), Ink::strong}, {describe(side)}, {place_of(side.call.site)}});
    }
    out_.table(rows);
    write_rest(finding_.stuck.size(), max_listed, "more group");
    std::vector<std::string> edges;
    for (const Wait& wait : first(finding_.waits, max_listed)) edges.push_back(describe(wait));
    if (finding_.waits.size() > max_listed) edges.emplace_back("and so on");
    if (!edges.empty()) out_.paragraph({"  "}, {join(edges, "; "), Ink::faint});
  }

  void write_advice(const std::string& replay) {
    if (!finding_.notes.empty() || !replay.empty()) out_.line();
    for (const std::string& note : finding_.notes) out_.paragraph({"note: ", Ink::frame}, {note});
    if (!replay.empty()) out_.line({{"replay: ", Ink::frame}, {replay}});
  }

  const Finding& finding_;
  bool frames_;
  bool led_with_table_ = false;
  std::set<std::pair<std::string_view, std::uint32_t>> quoted_tests_;  // By file and line.
  Terminal out_;
  Sources sources_;
};

}  // namespace

std::string to_text(const Result& result, const Finding& finding, const TextStyle& style) {
  return FindingWriter{finding, style}.write(result);
}

}  // namespace hangfuzz::reports
