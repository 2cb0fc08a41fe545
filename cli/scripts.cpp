#include "hangfuzz/cli/scripts.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <iostream>

#include "hangfuzz/fuzz/campaign.hpp"
#include "hangfuzz/loop/membership.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/keys.hpp"
#include "hangfuzz/reports/postmortem.hpp"
#include "hangfuzz/script/real.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::cli {
namespace {

// The side whose data was varied, or else the one with the fewest ranks.
std::optional<script::Breakpoint> culprit_of(const Finding& finding) {
  std::vector<RankCall> sides;
  std::ranges::copy_if(finding.cause, std::back_inserter(sides), [](const RankCall& side) {
    return is_collective(side.call.op) || is_point_to_point(side.call.op) || side.call.op == Op::crash;
  });
  for (const AppliedChoice& applied : finding.choices) {
    for (const RankCall& side : sides) {
      const int rank = applied.choice.rank;
      if (rank != no_rank && side.ranks.contains(rank)) return script::Breakpoint{rank, side.call};
    }
  }
  if (sides.empty()) return std::nullopt;
  const RankCall& fewest =
      *std::ranges::min_element(sides, {}, [](const RankCall& side) { return side.ranks.size(); });
  return script::Breakpoint{fewest.ranks.first(), fewest.call};
}

}  // namespace

script::Settings script_settings(const Options& options) {
  return {.sandbox = !options.no_sandbox,
          .allow_network = options.allow_network,
          .patience = options.patience,
          .many_runs = options.command == "fuzz" || options.command == "suite"};
}

void accept_findings(Result& result, std::span<const std::string> accepted) {
  std::vector<Finding> kept;
  for (Finding& finding : result.findings) {
    const std::string key = reports::key_of(finding);
    const auto match = std::ranges::find_first_of(accepted, std::array{key, reports::key_of_lines(finding)});
    if (match != accepted.end()) {
      result.notes.push_back(fmt::format("pyproject.toml accepts {}: {}", *match, finding.summary));
      continue;
    }
    finding.notes.push_back(
        fmt::format("to accept this finding, add \"{}\" to tool.hangfuzz.accept in pyproject.toml", key));
    kept.push_back(std::move(finding));
  }
  result.findings = std::move(kept);
}

void debug_finding(const Finding& finding, fuzz::Target target, const Plan& plan, const Options& options) {
  script::Settings settings = script_settings(options);
  settings.patience = 0;
  settings.breakpoint = culprit_of(finding);
  if (!settings.breakpoint)
    throw BadInput{"--pdb: no call or error of a rank's is the cause of this finding"};
  std::cerr << printable(fmt::format("running again, to stop rank {} at {}", settings.breakpoint->rank,
                                     to_string(settings.breakpoint->call.site)))
            << '\n';
  target.loop = script::script_loop(target.job, settings);
  target.settings.show_output = true;
  fuzz::run_once(target, plan);
}

Result run_script_for_real(const Job& job, const Plan& plan, const Options& options) {
  // A case that is replayed is expected to hang.
  constexpr double replay_timeout = 30;
  const bool replay = options.command == "replay";
  const script::RealOptions how{
      .folder = fmt::format(".hangfuzz/records/{}-{}", std::time(nullptr), ::getpid()),
      .timeout = options.timeout.value_or(replay ? replay_timeout : detail::default_timeout(job.backend)),
      .replay = replay,
      .script_spawns = script::spawned_ranks(job, script_settings(options)).has_value()};
  script::RealEnding ending = script::run_real(job, plan, how);

  Result result{.command = "real", .job = job, .runs = 1};
  if (!std::filesystem::is_empty(ending.dumps)) {
    const Result recorded = reports::diagnose_files(std::array{ending.dumps});
    result.job.backend = recorded.job.backend;  // On a machine with no GPU, many scripts turn to Gloo.
    result.calls = recorded.calls;
    result.trace_hash = recorded.trace_hash;
    result.trace = recorded.trace;
    // A rank that crashed is merely absent from the dumps, and what it said is the better account.
    const bool crashed = ending.finding && ending.finding->kind == Verdict::crash;
    if (recorded.verdict() == Verdict::mismatch ||
        (recorded.verdict() == Verdict::hang && ending.finding && !crashed && !ending.stopped_a_rank)) {
      if (crashed) result.notes.push_back(ending.finding->summary);
      ending.finding = recorded.findings.front();
    }
    result.notes.push_back(fmt::format("the Flight Recorder dumps are in {}", ending.dumps.string()));
  }
  if (ending.finding) {
    ending.finding->backend = result.job.backend;
    ending.finding->world_size = plan.world_size;
    ending.finding->first_run = 1;
    result.add(*ending.finding);
  }
  result.cut.assign(ending.cut.begin(), ending.cut.end());
  result.coverage.world_sizes = {plan.world_size};
  result.notes.insert(result.notes.end(), ending.notes.begin(), ending.notes.end());
  return result;
}

}  // namespace hangfuzz::cli
