#include "hangfuzz/cli/scripts.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <iostream>

#include "hangfuzz/fuzz/campaign.hpp"
#include "hangfuzz/loop/membership.hpp"
#include "hangfuzz/reports/decisions.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/postmortem.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/script/real.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::cli {
namespace {

// The side of a finding whose data was varied, or else the one with the fewest ranks.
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

void announce_stop(int rank, const Site& site) {
  std::cerr << printable(fmt::format("running again, to stop rank {} at {}", rank, reports::place_of(site)))
            << '\n';
}

}  // namespace

script::Settings script_settings(const Options& options) {
  return {.sandbox = !options.no_sandbox,
          .allow_network = options.allow_network,
          .patience = options.patience,
          .many_runs = options.command == "fuzz" || options.command == "suite"};
}

void debug_finding(const Finding& finding, fuzz::Target target, const Plan& plan, script::Settings settings) {
  settings.patience = 0;
  Plan stopping = plan;
  if (finding.decided.empty()) {
    settings.breakpoint = culprit_of(finding);
    if (!settings.breakpoint)
      throw BadInput{"--pdb: no call or error of a rank's is the cause of this finding"};
    announce_stop(settings.breakpoint->rank, settings.breakpoint->call.site);
  } else {
    stopping.choices.push_back(reports::breakpoint_at(finding));
    announce_stop(stopping.choices.back().rank, finding.decided.front().site);
  }
  target.loop = script::script_loop(target.job, settings);
  target.loop.uncut_body = target.loop.body_with_whole_loops = {};  // A second run would stop again.
  target.settings.may_run_again = false;
  target.settings.show_output = true;
  fuzz::run_once(target, stopping);
}

Result run_script_for_real(const Subject& subject, const Plan& plan, const Options& options) {
  const Job& job = subject.job;
  // A case that is replayed is expected to hang.
  constexpr double replay_timeout = 30;
  const bool replay = options.command == "replay";
  const script::RealOptions how{
      .folder = fmt::format(".hangfuzz/records/{}-{}", std::time(nullptr), ::getpid()),
      .timeout = options.timeout.value_or(replay ? replay_timeout : detail::default_timeout(job.backend)),
      .replay = replay,
      .script_spawns = script::spawned_ranks(job, subject.script).has_value(),
      .share_gpus = options.share_gpus,
      .script = subject.script};
  script::RealEnding ending = script::run_real(job, plan, how);
  std::optional<Result> recorded;
  if (!std::filesystem::is_empty(ending.dumps)) recorded = reports::diagnose_files(std::array{ending.dumps});
  return script::real_result(job, plan, std::move(ending), recorded);
}

}  // namespace hangfuzz::cli
