#include "hangfuzz/reports/turns.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/turn_points.hpp"

namespace hangfuzz::reports {
namespace {

// A test's prefix is followed by KEY:VISIT:CHANGE:HOLDERS:FILE. HOLDERS is "*" if all ranks' operands are
// equal.
constexpr int key_field = 1;
constexpr int holders_field = 4;

std::string field_of(std::string_view name, int index) {
  for (; index > 0; --index) {
    const auto colon = name.find(':');
    if (colon == std::string_view::npos) return {};
    name.remove_prefix(colon + 1);
  }
  return std::string{name.substr(0, name.find(':'))};
}

using TurnedByTest = std::map<std::string, bool>;

std::string remark_on(const TurnedByTest& tests, std::string_view what) {
  const auto turned =
      static_cast<std::size_t>(std::ranges::count(tests, true, &TurnedByTest::value_type::second));
  std::string share = with_commas(turned) + (turned == 1 ? " was" : " were");
  if (turned == 0) share = tests.size() == 1 ? "it was not" : "none was";
  if (turned == tests.size()) share = turned == 1 ? "it was" : "each was";
  return fmt::format("{} {}: {} turned", counted(tests.size(), "test"), what, share);
}

}  // namespace

bool is_turn(const PointCoverage& point) { return names_a_turn(point.point); }

std::vector<PointCoverage> fold_turns(std::span<const PointCoverage> points) {
  std::vector<PointCoverage> rows;
  std::map<std::tuple<std::string_view, std::uint32_t, std::string_view, std::string>, PointCoverage> lines;
  for (const PointCoverage& point : points) {
    if (!is_turn(point)) {
      rows.push_back(point);
      continue;
    }
    const Site& site = point.site;
    const PointCoverage blank{.point = field_of(point.point, 0), .kind = point.kind, .site = site};
    PointCoverage& line =
        lines.try_emplace({site.file, site.line, site.library, blank.point}, blank).first->second;
    line.reached = std::max(line.reached, point.reached);
    line.varied += point.varied;
  }
  // The text report cuts the table short, so what was never turned comes first.
  for (const bool turned : {false, true}) {
    for (auto& [place, line] : lines) {
      line.varied = std::min(line.varied, line.reached);  // One run may make several turns.
      if ((line.varied != 0) == turned) rows.push_back(line);
    }
  }
  return rows;
}

std::vector<std::string> remarks_on_turns(std::span<const PointCoverage> points) {
  TurnedByTest local;
  TurnedByTest late;
  for (const PointCoverage& point : points) {
    if (!is_turn(point) || point.fixed) continue;
    const bool counter = point.point.starts_with(turned_counter_prefix);
    TurnedByTest& tests = counter || field_of(point.point, holders_field) == "*" ? late : local;
    tests[counter ? place_of(point.site) : field_of(point.point, key_field)] |= point.varied != 0;
  }
  std::vector<std::string> remarks;
  if (!local.empty()) remarks.push_back(remark_on(local, "can differ by rank"));
  if (!late.empty()) remarks.push_back(remark_on(late, "can change later in a run, on all ranks together"));
  return remarks;
}

std::string describe_turns(std::span<const PointCoverage> turns) {
  constexpr std::size_t max_named = 2;
  if (turns.empty()) return {};
  std::set<std::string> lines;
  for (const PointCoverage& turn : turns) lines.insert(place_of(turn.site));
  const bool named = lines.size() <= max_named && !lines.contains("");
  return fmt::format(
      "{} of {} {}", counted(turns.size(), "turn"), turns.size() == 1 ? "a test" : "tests",
      named ? "at " + join({lines.begin(), lines.end()}, " and ") : "on " + counted(lines.size(), "line"));
}

}  // namespace hangfuzz::reports
