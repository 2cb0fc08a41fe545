#include "hangfuzz/fuzz/refine.hpp"

#include <fmt/core.h>

#include "hangfuzz/fuzz/budget.hpp"
#include "hangfuzz/fuzz/interrupt.hpp"
#include "hangfuzz/fuzz/shrink.hpp"
#include "hangfuzz/fuzz/space.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::fuzz {

constexpr const char* leftover_advice =
    "simulated ranks share globals, statics and rand(), and these outlive a run; keep state in the loop's "
    "own variables, and use rank.random() and rank.now()";

Finding not_deterministic(const Target& target, Finding finding, std::string_view evidence) {
  finding.kind = Verdict::inconclusive;
  finding.backend = target.job.backend;
  finding.summary =
      fmt::format("the {} is not deterministic: {}", target.loop.external ? "script" : "loop", evidence);
  if (!target.loop.external) finding.hint = leftover_advice;
  return finding;
}

Finding refine(const Finding& found, const Target& target, Worker& worker) {
  const auto recorded = [&](const Finding& finding) -> std::optional<Finding> {
    const Plan plan = plan_of(finding.world_size, finding.choices);
    auto again = worker.run(plan, 0, true).finding;
    // A process of ours may have been killed, which says nothing about the finding.
    if (again && again->kind == Verdict::inconclusive && !interrupted())
      again = worker.run(plan, 0, true).finding;
    if (!again || identity_of(*again) != identity_of(found)) return std::nullopt;
    again->first_run = found.first_run;
    return again;
  };
  const auto probe = [&](const Plan& plan) -> std::optional<Finding> {
    if (interrupted() || plan.world_size % target.job.nodes != 0) return std::nullopt;
    try {
      return worker.run(plan).finding;
    } catch (const BadInput&) {
      // The loop does not start with so few ranks.
      return std::nullopt;
    }
  };
  if (interrupted()) return found;
  const auto confirmed = recorded(found);
  if (interrupted()) return found;
  if (!confirmed) {
    return not_deterministic(
        target, found,
        fmt::format("a run had a finding ({}), and the same run again did not", found.summary));
  }
  const int probes = budget_of(target).shrink_probes;
  Finding shrunk = shrink(*confirmed, probe, probes);
  if (target.loop.external && !target.settings.disabled_kinds.contains("schedule"))
    shrunk = blame_a_race(std::move(shrunk), probe, probes);
  if (shrunk.trace || interrupted()) return shrunk;
  return recorded(shrunk).value_or(shrunk);
}

}  // namespace hangfuzz::fuzz
