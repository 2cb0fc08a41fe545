#include "hangfuzz/fuzz/totals.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace hangfuzz::fuzz {
namespace {

std::string note_on(const HandledErrors& handled) {
  return fmt::format(
      "{} run{} stopped with an error after an injected fault, which counts as handling it: {}", handled.runs,
      handled.runs == 1 ? "" : "s", handled.example);
}

std::ptrdiff_t distance_from_a_hang(const WatchedLine& line) {
  constexpr std::array<std::string_view, 3> nearest_first{"a collective", "a save", "an evaluation"};
  return std::ranges::find(nearest_first, line.holds) - nearest_first.begin();
}

}  // namespace

void Totals::watch(const WatchedLine& line, bool ran) {
  auto& unrun = lines_.try_emplace({line.site.file, line.site.line}, line).first->second;
  if (ran) unrun.reset();
}

void Totals::add_handled(const HandledError& error) {
  HandledError& known = handled_.try_emplace(error.identity(), error).first->second;
  if (error.first_run < known.first_run) known = error;
}

void Totals::add_warning(const Warning& warning) {
  Warning& known = warnings_.try_emplace({warning.site.file, warning.site.line}, warning).first->second;
  if (warning.summary < known.summary) known = warning;
}

void Totals::forget_counts() {
  runs = calls = trace_hash = handled_runs = rejoined = 0;
  for (auto& entry : points) entry.second.reached = entry.second.varied = 0;
}

void Totals::add(const Result& part) {
  // A result lists only the lines that it never ran, so it has run all the others.
  const auto& never_run = part.coverage.never_run;
  for (auto& [place, unrun] : lines_) {
    const auto is_it = [&line = unrun](const WatchedLine& other) {
      return same_line(other.site, line->site);
    };
    if (unrun && std::ranges::none_of(never_run, is_it)) unrun.reset();
  }
  if (runs == 0) {
    for (const WatchedLine& line : never_run) watch(line, false);
  }
  runs += part.runs;
  rejoined += part.rejoined;
  calls += part.calls;
  trace_hash += part.trace_hash;
  handled_runs += part.handled.runs;
  for (const HandledError& error : part.handled.errors) add_handled(error);
  // An older result has only the example.
  if (part.handled.runs != 0 && part.handled.errors.empty()) add_handled({.summary = part.handled.example});
  for (const PointCoverage& point : part.coverage.points) {
    if (point.fixed) can_vary.try_emplace(point.point, false);
    if (const auto [known, is_new] = points.try_emplace(point.point, point); !is_new) {
      known->second.reached += point.reached;
      known->second.varied += point.varied;
    }
  }
  for (const Warning& warning : part.warnings) add_warning(warning);
  notes.insert(part.notes.begin(), part.notes.end());
  notes.erase(note_on(part.handled));
  rules.insert(part.rules.begin(), part.rules.end());
  cut.insert(part.cut.begin(), part.cut.end());
}

void Totals::write_to(Result& result) const {
  result.runs = runs;
  result.rejoined = rejoined;
  result.calls = calls;
  result.trace_hash = trace_hash;
  HandledErrors& handled = result.handled = {.runs = handled_runs};
  for (const auto& entry : handled_) handled.errors.push_back(entry.second);
  std::ranges::stable_sort(handled.errors, {}, &HandledError::first_run);
  if (!handled.errors.empty()) handled.example = handled.errors.front().summary;
  result.warnings.clear();
  for (const auto& entry : warnings_) result.warnings.push_back(entry.second);
  result.rules.assign(rules.begin(), rules.end());
  result.cut.assign(cut.begin(), cut.end());
  for (const auto& [name, point] : points)
    result.coverage.points.emplace_back(point).fixed = can_vary.contains(name) && !can_vary.at(name);
  for (const auto& entry : lines_) {
    if (entry.second) result.coverage.never_run.push_back(*entry.second);
  }
  std::ranges::stable_sort(result.coverage.never_run, {}, distance_from_a_hang);
  result.notes.insert(result.notes.end(), notes.begin(), notes.end());
  if (handled.runs != 0) result.notes.push_back(note_on(handled));
}

void describe_kinds(Coverage& coverage, const std::set<std::string, std::less<>>& disabled) {
  for (const VariationKind& kind : variation_kinds()) {
    const bool was_reached = std::ranges::count(coverage.points, kind.name, &PointCoverage::kind) != 0;
    if (disabled.contains(kind.name)) {
      if (kind.is_on_by_default || was_reached) coverage.disabled_kinds.emplace_back(kind.name);
    } else if (kind.name != "ranks" && !was_reached) {
      coverage.unreached_kinds.emplace_back(kind.name);
    }
  }
}

}  // namespace hangfuzz::fuzz
