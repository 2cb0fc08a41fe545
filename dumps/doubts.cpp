#include "hangfuzz/dumps/doubts.hpp"

#include <algorithm>

namespace hangfuzz::dumps {

std::vector<std::string> doubts_about(const Assembly& assembly, const std::vector<Caller>& callers) {
  const auto extra_of = [&](int rank, const Event& event) -> const Extra& {
    return assembly.extras[rank][event.index];
  };
  bool may_be_unbatched = false;
  bool may_be_queued = false;
  bool recorded_first = false;
  bool launched = false;
  for (const Caller& caller : callers) {
    const Extra& own = extra_of(caller.rank, *caller.event);
    recorded_first = recorded_first || own.recorded_first;
    launched =
        launched || (caller.event->progress == Progress::completed && needs_everyone(caller.event->call));
    if (own.seen != Seen::scheduled) continue;
    for (const Event& other : assembly.trace.ranks[caller.rank].events) {
      if (other.progress == Progress::completed || &other == caller.event) continue;
      const bool one_batch = own.batch != 0 && extra_of(caller.rank, other).batch == own.batch;
      may_be_unbatched = may_be_unbatched || (one_batch && own.batch_guessed);
      may_be_queued = may_be_queued || (!one_batch && other.index < caller.event->index);
    }
  }

  const Call& call = callers.front().event->call;
  std::vector<std::string> doubts;
  if (may_be_unbatched) {
    doubts.emplace_back(
        "without stacks the dumps do not show whether sends and recvs were one batch; if they were not, each "
        "waits for the one before it");
  }
  if (may_be_queued) doubts.emplace_back("it may be held up by an earlier call that has not finished");
  if (is_point_to_point(call.op) && assembly.trace.groups[call.group].backend == Backend::gloo)
    doubts.emplace_back("dumps do not record tags, so check that both ranks pass the same one");
  if (recorded_first && !launched) {
    doubts.emplace_back(
        "this recorder notes a call before it is launched, so a rank may have raised an error in it: see the "
        "ranks' logs");
  }
  if (assembly.order_guessed.contains(call.group))
    doubts.emplace_back("these may not be the calls that pair");
  if (assembly.unknown_op_pending)
    doubts.emplace_back("an operation that hangfuzz does not know is unfinished");
  return doubts;
}

}  // namespace hangfuzz::dumps
