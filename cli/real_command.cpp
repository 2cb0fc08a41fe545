#include "hangfuzz/cli/real_command.hpp"

#include <fmt/core.h>

#include "hangfuzz/cli/output.hpp"
#include "hangfuzz/cli/scripts.hpp"
#include "hangfuzz/cli/target.hpp"
#include "hangfuzz/real/real.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::cli {
namespace {

// With `size_is_open`, a launcher decides the number of ranks.
int run_on_real_ranks(const Subject& subject, Plan plan, bool size_is_open, const Options& options,
                      const std::function<int(Result)>& report) {
  const fuzz::Target target = make_target(options, subject);
  if (target.loop.external) {
    real::check_local_ranks(plan.world_size);
    return report(run_script_for_real(subject, plan, options));
  }
  const real::Options settings{
      .timeout = options.timeout, .time_scale = options.time_scale, .share_gpus = options.share_gpus};
  const auto launch = real::find_launch();
  // The shell of `srun --pty bash` is a job of one rank, inside which we are the launcher.
  if (!launch || (launch->world_size == 1 && !size_is_open && plan.world_size > 1)) {
    return report(real::run(target.loop, target.job, plan, settings));
  }
  if (!size_is_open && plan.world_size != launch->world_size) {
    throw BadInput{fmt::format("{} started {} ranks, but the job has {}", launch->launcher,
                               launch->world_size, plan.world_size)};
  }
  plan.world_size = launch->world_size;
  return real::join(target.loop, target.job, plan, settings, *launch, report);
}

}  // namespace

int real_command(const Options& options) {
  const Subject subject = make_subject(options, options.operands, script_settings(options));
  return run_on_real_ranks(subject, {.world_size = single_world_size(options, make_target(options, subject))},
                           options.ranks.empty() && options.ranks_per_node.empty(), options,
                           [&](Result result) { return deliver(std::move(result), options); });
}

int replay_on_real_ranks(const Case& saved, const Options& options) {
  Subject subject = make_subject(options, saved.job);
  if (!options.backend.empty()) subject.job.backend = parse_backend(options.backend);
  return run_on_real_ranks(subject, saved.plan, false, options, [&](Result result) {
    for (Finding& finding : result.findings) finding.case_path = options.operands.front();
    if (saved.kind != Verdict::ok && result.verdict() != saved.kind) {
      result.notes.push_back(fmt::format("the simulator, under {}'s rules, predicted '{}': {}",
                                         name_of(saved.job.backend), name_of(saved.kind), saved.summary));
      result.notes.emplace_back(
          "a fault that rests on timing may need several tries, a longer --timeout (injected delays stay "
          "under a tenth of it), or --time-scale if the loop only states its work with elapse()");
    }
    return deliver(std::move(result), options);
  });
}

}  // namespace hangfuzz::cli
