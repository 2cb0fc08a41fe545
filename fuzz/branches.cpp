#include "hangfuzz/fuzz/branches.hpp"

#include <algorithm>
#include <iterator>

#include "hangfuzz/fuzz/branch_points.hpp"
#include "hangfuzz/fuzz/late_tests.hpp"
#include "hangfuzz/fuzz/moving_tests.hpp"

namespace hangfuzz::fuzz {
namespace {

// Other data could move nothing that such a test reads.
bool only_reads_the_rank(const LoggedTest& test) {
  return test.visits.size() > 1 && std::ranges::all_of(test.visits, [&](const auto& of_rank) {
           return std::ranges::all_of(of_rank.second, [&](const TestVisit& visit) {
             const auto& [left, right] = *visit.operands;
             return visit.origin == 0 && left.whole && left.number == of_rank.first && right.number == 0;
           });
         });
}

// A run that starts at a snapshot has logged no more, and must lead to the same plans.
TestLog from_step(std::uint64_t first, TestLog log) {
  for (auto& [key, test] : log.tests) {
    for (auto& [rank, visits] : test.visits)
      std::erase_if(visits, [&](const TestVisit& visit) { return visit.steps < first; });
    std::erase_if(test.visits, [](const auto& of_rank) { return of_rank.second.empty(); });
  }
  std::erase_if(log.tests, [](const auto& entry) { return entry.second.visits.empty(); });
  return log;
}

}  // namespace

sim::Outcome TestLogger::run(Plan plan, std::vector<Choice> modes) const {
  std::ranges::move(modes, std::back_inserter(plan.choices));
  for (const std::string& file : *library_files_) plan.choices.push_back(branch::mode("watch", file));
  return run_(plan);
}

sim::Outcome TestLogger::discover(const Plan& plan, const Choice& mode) {
  sim::Outcome outcome = run(plan, {mode, branch::mode("discover")});
  const std::size_t known = library_files_->size();
  library_files_->merge(outcome.tests.library_files);
  return library_files_->size() == known ? std::move(outcome) : run(plan, {mode});
}

void Branches::survey_plain_run(const Space& plain) {
  for (const sim::PointVisits& point : plain.points) known_->plain_points.insert(point.name);
  known_->points = survey(plain.plan, 0);
  for (const sim::PointVisits& point : known_->points) known_->plain_points.insert(point.name);
}

Space Branches::behind(const Plan& gate, std::uint64_t first_step) {
  Space space{gate, survey(gate, first_step)};
  std::erase_if(space.points, [&](const auto& point) { return point.name == gate.choices.front().point; });
  return space;
}

std::vector<sim::PointVisits> Branches::survey(const Plan& plan, std::uint64_t first_step) {
  sim::Outcome base = logger_.discover(plan, branch::mode("survey", "base"));
  if (plan.choices.empty() && base.finding &&
      (base.finding->kind == Verdict::inconclusive || base.finding->kind == Verdict::crash)) {
    failure_ = {.kind = Verdict::inconclusive,
                .backend = base.finding->backend,
                .world_size = plan.world_size,
                .summary = "the run that logs the script's tests failed: " + base.finding->summary,
                .detail = base.finding->detail,
                .hint = "--no-vary branch searches without turning them"};
  }
  Surveys surveys{.world_size = plan.world_size, .base = from_step(first_step, std::move(base.tests))};
  std::set<std::string> new_tests;
  for (const auto& entry : surveys.base.tests) {
    if (!known_->plain_tests.contains(entry.first)) new_tests.insert(entry.first);
  }
  if (plan.choices.empty()) known_->plain_tests = new_tests;

  std::vector<sim::PointVisits> points;
  const auto may_move = [&](const std::string& key) {
    return !only_reads_the_rank(surveys.base.tests.at(key));
  };
  if (std::ranges::any_of(new_tests, may_move) && (plan.choices.empty() || !base.finding)) {
    const auto log_of = [&](std::string_view name) {
      sim::Outcome outcome = logger_.run(plan, {branch::mode("survey", name)});
      surveys.is_partial |= outcome.finding && !base.finding;
      return from_step(first_step, std::move(outcome.tests));
    };
    if (!silenced_kinds_->contains("value")) surveys.other_data = log_of("data");
    if (surveys.base.read_the_host)
      surveys.other_host = log_of(silenced_kinds_->contains("time") ? "host" : "clock and host");
    surveys.is_partial &= !silenced_kinds_->contains("value");
    is_partial_ |= surveys.is_partial && plan.choices.empty();
    points = turns_of_moving_tests(surveys, new_tests);
    const auto is_local = [](const sim::PointVisits& point) { return point.scope == Scope::local; };
    const auto replicated = std::ranges::stable_partition(points, is_local);
    const auto jumps = plan.choices.empty() ? jumps_of_counters(surveys)
                                            : jumps_behind(plan.choices.front(), surveys.base, new_tests);
    points.insert(replicated.begin(), jumps.begin(), jumps.end());
    std::ranges::stable_partition(points, [](const auto& point) { return *point.site.library == '\0'; });
  }
  // A physical variation needs no assumption, so it goes first.
  std::erase_if(base.points, [&](const auto& point) { return known_->plain_points.contains(point.name); });
  points.insert(points.begin(), base.points.begin(), base.points.end());
  return points;
}

void forgive_forced_errors(sim::Outcome& outcome) {
  if (std::ranges::count(outcome.applied, branch::kind, &AppliedChoice::kind) == 0) return;
  outcome.handled.clear();
  if (!outcome.finding) return;
  const Finding& finding = *outcome.finding;
  const auto is_like_first = [&](const RankCall& side) {
    const Call& first = finding.cause.front().call;
    return side.call.op == first.op && same_line(side.call.site, first.site) &&
           side.call.peer == first.peer && std::string_view{side.call.site.frames} == first.site.frames &&
           side.call.site.callers == first.site.callers;
  };
  const bool only_sizes = finding.kind == Verdict::mismatch && finding.slip.empty() &&
                          std::ranges::all_of(finding.cause, is_like_first);
  if (finding.kind == Verdict::crash || only_sizes) outcome.finding.reset();
}

}  // namespace hangfuzz::fuzz
