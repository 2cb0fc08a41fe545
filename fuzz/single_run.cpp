#include <fmt/core.h>

#include "hangfuzz/fuzz/campaign.hpp"
#include "hangfuzz/fuzz/case_store.hpp"
#include "hangfuzz/fuzz/interrupt.hpp"
#include "hangfuzz/fuzz/space.hpp"
#include "hangfuzz/fuzz/uncut_control.hpp"
#include "hangfuzz/fuzz/worker.hpp"

namespace hangfuzz::fuzz {

Result run_once(const Target& target, const Plan& plan) {
  Result result{.command = "run", .job = target.job, .seed = target.settings.seed};
  Totals totals;
  auto worker = std::make_unique<Worker>(target, totals);
  Report report = worker->replay(plan, 1, true);
  totals.write_to(result);
  result.coverage.world_sizes = {plan.world_size};
  result.trace = report.trace;
  if (report.finding && target.settings.may_run_again) worker->name_deciding_test(*report.finding);
  worker.reset();
  if (report.finding) report.finding = UncutControl{target}.check(*report.finding);
  if (report.finding && !interrupted())
    CaseStore{target.settings.cases, target.job, result.notes}.save(*report.finding);
  if (report.finding) result.add(*report.finding);

  for (const Choice& choice : plan.choices) {
    if (interrupted() || was_applied(choice, report.applied)) continue;
    result.notes.push_back(
        fmt::format("the choice at '{}' (visit {}) changed nothing: the loop does not come there, or has "
                    "that value anyway",
                    choice.point, choice.occurrence));
  }
  return result;
}

}  // namespace hangfuzz::fuzz
