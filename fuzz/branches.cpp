#include "hangfuzz/fuzz/branches.hpp"

#include <algorithm>

#include "hangfuzz/fuzz/branch_points.hpp"
#include "hangfuzz/fuzz/late_tests.hpp"
#include "hangfuzz/fuzz/moving_tests.hpp"

namespace hangfuzz::fuzz {

sim::Outcome run_with_libraries(Plan& plan, const RunPlan& run) {
  Plan discovering = plan;
  discovering.choices.push_back(branch::mode("discover"));
  sim::Outcome outcome = run(discovering);
  if (outcome.tests.library_files.empty()) return outcome;
  for (const std::string& file : outcome.tests.library_files) plan.choices.push_back(branch::mode("watch", file));
  return run(plan);
}

Surveys survey_tests(const Plan& plan, const std::set<std::string>& disabled_kinds, const RunPlan& run) {
  Plan surveyed = plan;
  const std::size_t mode = surveyed.choices.size();
  surveyed.choices.push_back(branch::mode("survey", "base"));
  Surveys surveys{.world_size = plan.world_size, .base = run_with_libraries(surveyed, run).tests};
  if (surveys.base.tests.empty()) return surveys;
  const auto log_of = [&](std::string_view survey) {
    surveyed.choices[mode] = branch::mode("survey", survey);
    return run(surveyed).tests;
  };
  if (!disabled_kinds.contains("value")) surveys.other_data = log_of("data");
  surveys.other_host = log_of(disabled_kinds.contains("time") ? "host" : "clock and host");
  return surveys;
}

std::vector<sim::PointVisits> branch_points(const Surveys& surveys) {
  std::vector<sim::PointVisits> points = turns_of_moving_tests(surveys);
  std::vector<sim::PointVisits> jumps = jumps_of_counters(surveys);
  const auto is_local = [](const sim::PointVisits& point) { return point.scope == Scope::local; };
  const auto replicated = std::ranges::stable_partition(points, is_local);
  points.insert(replicated.begin(), jumps.begin(), jumps.end());
  std::ranges::stable_partition(points, [](const auto& point) { return *point.site.library == '\0'; });
  return points;
}

void forgive_forced_errors(sim::Outcome& outcome) {
  if (std::ranges::count(outcome.applied, branch::kind, &AppliedChoice::kind) == 0) return;
  outcome.handled.clear();
  if (!outcome.finding) return;
  const Finding& finding = *outcome.finding;
  const auto is_like_first = [&](const RankCall& side) {
    const Call& first = finding.cause.front().call;
    return side.call.op == first.op && same_line(side.call.site, first.site) && side.call.peer == first.peer &&
           std::string_view{side.call.site.frames} == first.site.frames;
  };
  const bool only_sizes =
      finding.kind == Verdict::mismatch && finding.slip.empty() && std::ranges::all_of(finding.cause, is_like_first);
  if (finding.kind == Verdict::crash || only_sizes) outcome.finding.reset();
}

}  // namespace hangfuzz::fuzz
