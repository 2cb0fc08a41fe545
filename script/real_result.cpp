// The verdict on a script's real job.
#include <fmt/core.h>

#include "hangfuzz/script/real.hpp"

namespace hangfuzz::script {

Result real_result(const Job& job, const Plan& plan, RealEnding ending,
                   const std::optional<Result>& recorded) {
  Result result{.command = "real", .job = job, .runs = 1};
  if (recorded) {
    result.job.backend = recorded->job.backend;  // On a machine with no GPU, many scripts turn to Gloo.
    result.calls = recorded->calls;
    result.trace_hash = recorded->trace_hash;
    result.trace = recorded->trace;
    // A rank that crashed is merely absent from the dumps, and what it said is the better account.
    const bool crashed = ending.finding && ending.finding->kind == Verdict::crash;
    if (recorded->verdict() == Verdict::mismatch ||
        (recorded->verdict() == Verdict::hang && ending.finding && !crashed && !ending.stopped_a_rank)) {
      if (crashed) result.notes.push_back(ending.finding->summary);
      ending.finding = recorded->findings.front();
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

}  // namespace hangfuzz::script
