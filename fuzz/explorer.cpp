#include "hangfuzz/fuzz/explorer.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "hangfuzz/fuzz/branch_points.hpp"
#include "hangfuzz/fuzz/deciding_test.hpp"
#include "hangfuzz/fuzz/exhaustive.hpp"
#include "hangfuzz/fuzz/extent.hpp"
#include "hangfuzz/fuzz/outdated_turns.hpp"
#include "hangfuzz/fuzz/random_plans.hpp"
#include "hangfuzz/fuzz/reordering.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::fuzz {
namespace {

// After the leading ones, before a script's search may stop for want of anything new.
constexpr std::uint64_t fewest_random_plans = 8;

// Which boundary plan a campaign's plan is, if any is left. The best come first; the rest alternate with
// random plans, so that a loop with many points still gets to several faults at once.
std::optional<std::uint64_t> boundary_index(std::uint64_t plan, std::uint64_t lead) {
  if (plan < lead) return plan;
  if ((plan - lead) % 2 != 0) return std::nullopt;
  return lead + (plan - lead) / 2;
}

// What a run did, apart from the values chosen: its calls, and how often it came to each point.
std::uint64_t behaviour_of(const sim::Outcome& outcome) {
  std::uint64_t hash = outcome.pattern;
  if (outcome.has_rejoined) return hash;
  for (const sim::PointVisits& point : outcome.points) hash += mix(point.occurrences, point.site.line);
  return hash;
}

// A point that the run retracted is not among its points.
bool can_vary(const sim::PointInfo& point, const sim::Outcome& outcome) {
  const auto visits = std::ranges::find(outcome.points, point.name, &sim::PointVisits::name);
  return visits != outcome.points.end() && std::ranges::any_of(visits->samples, [](const auto& sample) {
           return !boundary_values(sample).empty();
         });
}

auto ending_of(const sim::Outcome& outcome) {
  std::set<std::string> errors;
  for (const HandledError& error : outcome.handled) errors.insert(error.identity());
  return std::pair{outcome.finding ? std::optional{identity_of(*outcome.finding)} : std::nullopt, errors};
}

Space whole_space(int world_size, const PlainRun& plain) {
  Space space{{.world_size = world_size}, plain.points, plain.course.steps.size()};
  if (plain.branches) std::ranges::copy(plain.branches->points, std::back_inserter(space.points));
  return space;
}

}  // namespace

Explorer::Explorer(const Target& target, Journal& journal, Listener& listener)
    : target_(&target), journal_(&journal), listener_(&listener), simulator_(target.loop, target.job) {}

sim::Outcome Explorer::run(const Plan& plan, std::uint64_t number, bool record) {
  return run_for(number != 0 && !record && target_->settings.rejoin, plan, number, record);
}

sim::Outcome Explorer::simulate(const Plan& plan, sim::RunOptions options, bool may_rejoin) {
  const bool is_first = plan.choices.empty() && !plain_runs_.contains(plan.world_size);
  CourseRecorder recorder;
  std::optional<Rejoining> rejoining;
  const auto known = known_points_.find(plan.world_size);
  if (is_first && target_->loop.external) {
    options.steps = &recorder;
    options.unvaried_steps = 0;
  } else if (known != known_points_.end() && !plan.choices.empty()) {
    const Extent extent = extent_of(plan, known->second);
    if (options.unvaried_steps) options.unvaried_steps = extent.first_step;
    if (may_rejoin && !extent.lasts && !target_->settings.exhaustive) {
      options.steps = &rejoining.emplace(plain_runs_.at(plan.world_size).course, extent.last_step,
                                         extent.is_known ? 0 : plan.choices.size());
    }
  }
  sim::Outcome outcome = simulator_.run(plan, options);
  if (is_first) keep_plain_run(plan.world_size, outcome, recorder);
  // It has made only a part of the calls, and the others are the plain run's.
  if (outcome.has_rejoined && rejoining) outcome.pattern = rejoining->detour();
  return outcome;
}

// An error that hangfuzz has put in itself needs no second look.
bool Explorer::is_news(const sim::Outcome& outcome) {
  bool is_new = outcome.finding && seen_findings_.insert(identity_of(*outcome.finding)).second;
  for (const HandledError& error : outcome.handled) {
    is_new |= error.summary.find("injected by hangfuzz") == std::string::npos &&
              seen_errors_.insert(error.identity()).second;
  }
  return is_new;
}

sim::Outcome Explorer::run_for(bool may_rejoin, const Plan& plan, std::uint64_t number, bool record) {
  const Settings& settings = target_->settings;
  record |= target_->loop.external;
  const std::size_t window = settings.window != 0 ? settings.window : sim::recording_window(plan.world_size);
  sim::RunOptions options{.window = record ? window : 0,
                          .keep_trace = record,
                          .survey_points = true,
                          .max_calls = settings.max_calls,
                          .heartbeat = &journal_->heartbeat,
                          .list_races = settings.exhaustive.has_value()};
  if (!trusts_snapshots_) options.unvaried_steps.reset();
  journal_->begin_run(number, plan);
  sim::Outcome outcome = simulate(plan, options, may_rejoin);
  // A fork is not quite its original: a library may remember the process's number, or a thread's state.
  if (target_->loop.external && is_news(outcome) && outcome.used_snapshots) {
    options.unvaried_steps.reset();
    const sim::Outcome forked = std::exchange(outcome, simulate(plan, options, may_rejoin));
    if (ending_of(forked) != ending_of(outcome)) {
      trusts_snapshots_ = false;
      listener_->on_note(
          "snapshots were switched off, since a run from one ended otherwise than a fresh run");
    }
  }
  judge_observations(plan, outcome);
  forgive_forced_errors(outcome);
  if (outcome.finding) outcome.finding->first_run = number;
  if (const auto plain = plain_runs_.find(plan.world_size);
      plain != plain_runs_.end() && plain->second.branches) {
    // A run comes to these too, though only one whose plan has them can tell.
    for (const sim::PointVisits& point : plain->second.branches->points) {
      std::erase_if(outcome.reached, [&](const sim::PointInfo* other) { return other->name == point.name; });
      outcome.reached.push_back(&point);
    }
  }
  if (number != 0) count(number, outcome);
  // Only the first shard counts the plain runs, but each must know what they ran.
  if (number != 0 || plan.choices.empty()) tell_extent(outcome);
  return outcome;
}

void Explorer::keep_plain_run(int world_size, const sim::Outcome& outcome, const CourseRecorder& steps) {
  PlainRun& plain = plain_runs_[world_size] = {.points = outcome.points,
                                               .behaviour = behaviour_of(outcome),
                                               .is_clean = !outcome.finding,
                                               .contributions = outcome.contributions};
  for (const sim::Observation& seen : outcome.observations) {
    if (!seen.divergence) plain.replicated[seen.name] = {seen.differed_earlier, seen.last_calls};
  }
  for (const sim::PointInfo* point : outcome.reached)
    listener_->on_plain_point(point->name, can_vary(*point, outcome));
  if (!target_->loop.external) return;
  plain.course = steps.finish();
  known_points_[world_size] = whole_space(world_size, plain);
}

void Explorer::adopt(PlainRuns runs) {
  plain_runs_ = std::move(runs);
  for (const auto& [size, plain] : plain_runs_) known_points_[size] = whole_space(size, plain);
}

PlainRun& Explorer::plain_run(int world_size) {
  if (!plain_runs_.contains(world_size)) run({.world_size = world_size}, 0, false);
  return plain_runs_.at(world_size);
}

void Explorer::judge_observations(const Plan& plan, sim::Outcome& outcome) {
  if (outcome.finding || outcome.applied.empty()) return;
  if (!outcome.contributions.empty()) {
    outcome.finding = find_reordering(plain_run(plan.world_size).contributions, outcome, plan.world_size);
    if (outcome.finding) {
      outcome.finding->backend = target_->job.backend;
      return;
    }
  }
  for (sim::Observation& observation : outcome.observations) {
    if (!observation.divergence) continue;
    const auto& replicated = plain_run(plan.world_size).replicated;
    const auto plain = replicated.find(observation.name);
    if (plain == replicated.end()) continue;
    // Replicas that drift apart by design must be equal only after the calls that made them so there.
    if (!plain->second.differed_earlier || plain->second.last_calls == observation.last_calls) {
      outcome.finding = std::move(observation.divergence);
      return;
    }
  }
}

void Explorer::count(std::uint64_t number, const sim::Outcome& outcome) {
  for (const sim::PointInfo* point : outcome.reached) {
    const auto [entry, is_new] = point_numbers_.try_emplace(point, point_numbers_.size());
    if (entry->second >= Journal::max_points) continue;
    if (is_new) listener_->on_point(*point);
    const auto is_at_point = [&](const AppliedChoice& applied) {
      return applied.choice.point == point->name;
    };
    ++journal_->points[entry->second].reached;
    journal_->points[entry->second].varied += std::ranges::any_of(outcome.applied, is_at_point) ? 1 : 0;
  }
  for (const std::string& note : outcome.notes) {
    if (told_notes_.insert(note).second) listener_->on_note(note);
  }
  // After any variation but a later step's, a rank may have skipped work that it usually does.
  const auto may_skip_work = [](const AppliedChoice& applied) { return !branch::Jump::of(applied.choice); };
  for (const Warning& warning : outcome.warnings) {
    if (std::ranges::none_of(outcome.applied, may_skip_work)) listener_->on_warning(warning);
  }
  if (!outcome.handled.empty()) ++journal_->handled_errors;
  for (HandledError error : outcome.handled) {
    const auto [told, is_new] = told_errors_.try_emplace(error.identity(), number);
    if (!is_new && told->second < number) continue;
    error.first_run = told->second = number;
    error.choices = outcome.applied;
    listener_->on_handled_error(error);
  }
  if (outcome.has_rejoined) ++journal_->rejoined;
  journal_->trace_hash += hash_share(number, outcome.hash);
  journal_->calls.store(journal_->calls + outcome.calls, std::memory_order_relaxed);
  journal_->runs.store(journal_->runs + 1, std::memory_order_relaxed);
}

void Explorer::tell_extent(const sim::Outcome& outcome) {
  for (const std::string_view name : outcome.rules) {
    if (told_rules_.insert(name).second) listener_->on_rules(name);
  }
  for (const std::string& what : outcome.cut) {
    if (told_cuts_.insert(what).second) listener_->on_cut(what);
  }
  for (const sim::LineReport& report : outcome.lines) {
    if (told_lines_.emplace(to_string(report.line.site), report.ran).second) listener_->on_line(report);
  }
}

Space Explorer::space_of(Plan plan, std::vector<sim::PointVisits> points) const {
  std::erase_if(points, [&](const sim::PointVisits& point) {
    return target_->settings.disabled_kinds.contains(point.kind) ||
           prepared_for_.avoided_points.contains(point.name);
  });
  return {std::move(plan), std::move(points)};
}

Plan Explorer::up_to_date(const Plan& stored) {
  if (!target_->loop.external || !target_->settings.may_run_again) return stored;
  Plan plan = without_outdated_turns(stored, [this](const Plan& other) { return run(other, 0, false); });
  if (plan.choices.size() != stored.choices.size())
    listener_->on_note("a saved case no longer applies: the value that it changed on one rank is now shared");
  return plan;
}

std::vector<Decision> Explorer::explain(const Finding& finding) {
  return deciding_tests(plan_of(finding.world_size, finding.choices),
                        [this](const Plan& plan) { return run(plan, 0, false); });
}

Branches Explorer::branches_at(int world_size) {
  std::optional<BranchSurvey>& known = plain_run(world_size).branches;
  return {known ? *known : known.emplace(), target_->settings.silenced_kinds,
          [this](const Plan& plan) { return run(plan, 0, false); }};
}

void Explorer::survey_branches(int world_size) {
  const PlainRun& plain = plain_run(world_size);
  if (plain.branches) return;
  Branches branches = branches_at(world_size);
  branches.survey_plain_run({{.world_size = world_size}, plain.points});
  if (branches.failure() && plain.is_clean) listener_->on_finding(*branches.failure(), false);
  if (branches.is_partial()) {
    listener_->on_note(
        "the script did not get to its end with other seeds and clocks, so its later tests were turned only "
        "where a fraction changes from step to step");
  }
  known_points_[world_size] = whole_space(world_size, plain);
}

std::vector<Plan> Explorer::plans_behind(const Plan& gate) {
  constexpr std::size_t most = 12;
  Space space = branches_at(gate.world_size)
                    .behind(gate, extent_of(gate, known_points_.at(gate.world_size)).first_step);
  space = space_of(std::move(space.plan), std::move(space.points));
  std::vector<Plan> plans = boundary_plans({&space, 1}, false).plans;
  plans.resize(std::min(plans.size(), most));
  return plans;
}

void Explorer::prepare(const Block& block) {
  if (block.world_sizes == prepared_for_.world_sizes && block.avoided_points == prepared_for_.avoided_points)
    return;
  prepared_for_ = block;
  spaces_.clear();
  const bool turns_tests = target_->loop.external && !block.older_order &&
                           !target_->settings.disabled_kinds.contains(branch::kind);
  for (const int size : block.world_sizes) {
    // The tests are much the same at each rank count, but subgroups need the largest.
    if (turns_tests && (size == block.world_sizes.front() || size == block.world_sizes.back()))
      survey_branches(size);
    const Space whole = whole_space(size, plain_run(size));
    spaces_.emplace_back(space_of(whole.plan, whole.points)).steps = whole.steps;
  }
  listener_->on_prepared(plain_runs_);
  planned_ = {boundary_plans(spaces_, block.older_order),
              [this](const Plan& gate) { return plans_behind(gate); }};
}

void Explorer::tell(const sim::Outcome& outcome) {
  if (outcome.finding && (told_findings_.insert(identity_of(*outcome.finding)).second || outcome.endless)) {
    listener_->on_finding(*outcome.finding, outcome.endless);
  }
}

std::uint64_t Explorer::exhaust(const Block& block, int faults) {
  std::uint64_t runs = 0;
  bool endless = false;
  const auto survey = [&](const Plan& plan) -> std::optional<sim::Outcome> {
    // The campaign has made and counted the plain run already.
    const bool counted = !plan.choices.empty();
    if (counted && (runs + 1 >= block.end || endless || journal_->stop)) return std::nullopt;
    sim::Outcome outcome = run(plan, counted ? block.first_run + runs++ : 0, false);
    if (counted) tell(outcome);
    endless = outcome.endless;
    outcome.points = space_of({}, std::move(outcome.points)).points;
    return outcome;
  };
  const Enumeration enumeration = enumerate(block.world_sizes.front(), faults, survey);
  for (const std::string& point : enumeration.sampled_points) {
    listener_->on_note("'" + point +
                       "' has too many values to try them all, so it took only those at its boundaries");
  }
  return enumeration.complete ? block.end : runs;
}

std::uint64_t Explorer::run_block(const Block& block) {
  if (const auto faults = target_->settings.exhaustive) return exhaust(block, *faults);
  const Settings& settings = target_->settings;
  prepare(block);
  RandomPlans random{spaces_, mix(settings.seed, block.begin), block.index};
  std::unordered_set<std::uint64_t> behaviours{0};
  for (const int size : block.world_sizes) behaviours.insert(plain_run(size).behaviour);

  // A script has many points and few runs, which are best spent on one fault each.
  const std::uint64_t lead = std::max<std::uint64_t>(target_->loop.external ? 32 : 6, planned_.kinds());
  for (std::uint64_t at = block.begin; at < block.end; ++at) {
    if (journal_->stop.load(std::memory_order_relaxed)) return at;
    const auto boundary = boundary_index(block.first_plan + at, lead);
    const Plan* planned = boundary ? planned_.at(*boundary) : nullptr;
    // Which runs this worker has ended early is no function of the seed.
    const bool has_time_left = boundary && planned == nullptr && !settings.runs && target_->loop.external;
    if (has_time_left && !ended_early_.empty()) {
      const Plan again = std::move(ended_early_.front());
      ended_early_.pop_front();
      const sim::Outcome outcome = run_for(false, again, block.first_run + at, false);
      tell(outcome);
      if (outcome.endless) return at + 1;
      continue;
    }
    if (has_time_left && !settings.seconds && block.first_plan + at >= lead + fewest_random_plans) {
      journal_->has_tried_all = true;
      return at;
    }
    const Plan plan = planned != nullptr ? *planned : random.next();
    sim::Outcome outcome = run(plan, block.first_run + at, false);
    if (outcome.has_rejoined && planned != nullptr &&
        points_ended_early_.insert(plan.choices.back().point).second)
      ended_early_.push_back(plan);
    tell(outcome);
    if (outcome.endless) return at + 1;
    if (!outcome.finding && outcome.handled.empty() && behaviours.insert(behaviour_of(outcome)).second) {
      random.steer_towards(space_of(plan_of(plan.world_size, outcome.applied), std::move(outcome.points)));
    }
  }
  return block.end;
}

}  // namespace hangfuzz::fuzz
