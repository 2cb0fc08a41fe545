// Turns the state in which a run stopped into its outcome.
#include "hangfuzz/sim/simulator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "hangfuzz/loop/points.hpp"
#include "hangfuzz/sim/skipped_call.hpp"
#include "hangfuzz/sim/snapshot.hpp"
#include "hangfuzz/trace/diagnosis.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::sim {
namespace {

bool any_rank(const Engine& engine, HostState state) {
  return std::ranges::any_of(engine.ranks(), [&](const auto& rank) { return rank->state() == state; });
}

Finding inconclusive(std::string reason) {
  return {.kind = Verdict::inconclusive, .summary = std::move(reason)};
}

void compare_replicas(const Engine& engine, Outcome& outcome) {
  for (const auto& [key, replicas] : engine.replicas) {
    auto divergence = find_divergence(key.second, replicas.digests);
    if (replicas.declared) {
      if (!outcome.finding) outcome.finding = std::move(divergence);
      continue;
    }
    Observation observation{.name = key.second, .divergence = std::move(divergence)};
    for (const ReplicaDigest& replica : replicas.digests) {
      observation.digest += mix(mix(0, replica.rank), replica.digest);
      observation.differed_earlier |= replica.history != replicas.digests.front().history;
      observation.last_calls += mix(mix(0, replica.rank), replica.last_calls);
    }
    outcome.observations.push_back(std::move(observation));
  }
}

std::vector<HandledError> distinct_errors(const Engine& engine) {
  std::vector<HandledError> errors;
  std::set<std::string> known;
  for (const auto& rank : engine.ranks()) {
    if (rank->state() != HostState::crashed) continue;
    HandledError error{.summary = rank->error(), .site = rank->exit_site(), .traceback = rank->exit_detail()};
    if (known.insert(error.identity()).second) errors.push_back(std::move(error));
  }
  return errors;
}

void explain_stop(const Engine& engine, const Trace& trace, Outcome& outcome) {
  outcome.finding = diagnose(trace);
  // The clock stopped at the cut, so a wait for a rank that could still move proves nothing alone.
  if (engine.cut_ranks != 0 && (!outcome.finding || outcome.finding->kind == Verdict::timeout)) {
    if (outcome.finding) outcome.finding = find_skipped_call(engine, trace, *outcome.finding);
    return;
  }
  if (!outcome.finding) {
    outcome.finding =
        inconclusive("the ranks stopped, and hangfuzz cannot say why; this is a bug in hangfuzz");
    return;
  }
  if (outcome.finding->kind != Verdict::crash) return;
  const SimulatedRank& first = *engine.all_ranks[outcome.finding->cause.front().ranks.first()];
  outcome.finding->detail = first.exit_detail();
  outcome.finding->after_short_epoch = engine.suspects_short_epochs;
  const auto counts = [](const auto& rank) {
    return rank->state() == HostState::crashed && !rank->handled_a_fault();
  };
  if (std::ranges::none_of(engine.ranks(), counts)) {
    outcome.handled = distinct_errors(engine);
    outcome.finding.reset();
  }
}

void judge(Engine& engine, Outcome& outcome) {
  for (const auto& rank : engine.ranks()) rank->count_leaving_as_error();
  // These are certain, whatever else kept the run from going on.
  const bool proven = engine.matcher.saw_disagreement() || engine.groups.names_collide() ||
                      any_rank(engine, HostState::crashed);
  const bool finished = !proven && !engine.matcher.has_open_meetings() &&
                        (engine.cut_ranks == engine.world_size || engine.all_have_finished());
  std::shared_ptr<const Trace> trace;
  if (!finished || engine.options.keep_trace) trace = std::make_shared<const Trace>(snapshot(engine));
  if (engine.options.keep_trace) outcome.trace = trace;

  if (const auto rank = engine.scheduler.overflowed_rank()) {
    outcome.finding = {.kind = Verdict::crash,
                       .summary = fmt::format("rank {} crashed: it overflowed its stack", *rank)};
  } else if (engine.matcher.lacked_values()) {
    outcome.finding =
        inconclusive("a call was to fill a buffer with values from another rank's shape-only buffer");
  } else if (engine.given_up && !proven) {
    outcome.finding = engine.given_up;
  } else if (finished) {
    // Ranks that reached the cut out of step reported their replicas at different times.
    if (!engine.went_past_cut) compare_replicas(engine, outcome);
  } else {
    explain_stop(engine, *trace, outcome);
    if (!outcome.finding) outcome.finding = engine.given_up;
  }
}

void add_setting(Finding& finding, const Engine& engine, const Outcome& outcome) {
  const bool about_a_group = !finding.cause.empty() && !finding.cause.front().group.empty();
  if (!about_a_group) finding.backend = engine.job.backend;
  finding.world_size = static_cast<int>(engine.world_size);
  finding.choices = outcome.applied;
  finding.trace = outcome.trace;
}

void sum_up(Engine& engine, Outcome& outcome) {
  std::uint64_t max_calls = 0;
  for (const auto& rank : engine.ranks()) {
    max_calls = std::max(max_calls, rank->calls());
    outcome.calls += rank->calls();
    outcome.pattern = mix(outcome.pattern, rank->pattern());
    outcome.hash = mix(outcome.hash, rank->visits_hash());
  }
  outcome.hash = mix(outcome.hash, outcome.pattern);
  outcome.endless = engine.endless;
  outcome.used_snapshots = engine.used_snapshots;
  outcome.has_rejoined = engine.has_rejoined;
  outcome.futile_pause = engine.futile_pause;
  outcome.races = std::move(engine.race_offers);
  outcome.notes = std::move(engine.notes);
  outcome.warnings = std::move(engine.warnings);
  outcome.rules = std::move(engine.rules);
  if (!engine.loop.external) outcome.rules = {rules_of(engine.job.backend).name};
  outcome.cut = std::move(engine.left_out);
  outcome.lines = std::move(engine.lines);
  engine.chooser.enter_delays(max_calls);
  engine.chooser.report(outcome, detail::longest_delay(engine.groups.shortest_timeout()));
  const bool wrote_files = engine.loop.files && engine.loop.files->counts().changed;
  for (PointVisits& point : outcome.points) {
    point.ends_at_cut = engine.cut_ranks != 0;
    if (point.name == detail::points::slow_rank.name)
      point.unobserved = !engine.time_observed && !wrote_files;
    // Where the engine sees all that ranks share, pauses stand for their order.
    if (point.name == detail::points::run_order.name)
      point.unobserved = !engine.loop.external && !wrote_files;
  }
  if (!engine.could_meet_a_new_algorithm()) engine.retracted.emplace_back(detail::points::new_algorithm.name);
  for (const std::string& point : engine.retracted) {
    std::erase_if(outcome.points, [&](const PointVisits& visits) { return visits.name == point; });
  }
  outcome.contributions = std::move(engine.contributions);
  if (engine.loop.external) outcome.tests = std::move(engine.tests);

  if (outcome.finding) add_setting(*outcome.finding, engine, outcome);
  for (Observation& observation : outcome.observations) {
    if (observation.divergence) add_setting(*observation.divergence, engine, outcome);
  }
}

}  // namespace

std::size_t recording_window(int world_size) {
  return std::clamp((1 << 18) / std::max(world_size, 1), 4, 2048);
}

struct Simulator::State : Engine {
  using Engine::Engine;
};

Simulator::Simulator(Loop loop, const Job& job) : state_(std::make_unique<State>(std::move(loop), job)) {}

Simulator::~Simulator() = default;

Outcome Simulator::run(const Plan& plan, const RunOptions& options) {
  Engine& engine = *state_;
  engine.run(plan, options);
  Outcome outcome;
  if (!engine.bad_input) {
    if (!engine.has_rejoined) judge(engine, outcome);
    sum_up(engine, outcome);
  }
  engine.end();
  if (engine.bad_input) std::rethrow_exception(engine.bad_input);
  if (outcome.finding) outcome.finding->short_loops = engine.short_loops;
  if (outcome.finding && engine.loop.files && engine.instead_of_finding.empty())
    engine.instead_of_finding = engine.loop.files->unsupported().value_or("");
  if (outcome.finding && !engine.instead_of_finding.empty()) {
    Finding& finding = *outcome.finding;
    finding.notes.push_back("what followed may be hangfuzz's doing: " + finding.summary);
    finding.kind = Verdict::inconclusive;
    finding.summary = std::move(engine.instead_of_finding);
    finding.hint.clear();
    finding.after_short_epoch = false;
  }
  if (!outcome.finding && engine.instead_of_ok) {
    outcome.finding = engine.instead_of_ok;
    add_setting(*outcome.finding, engine, outcome);
  }
  return outcome;
}

}  // namespace hangfuzz::sim
