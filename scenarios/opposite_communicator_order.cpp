// Section: training
// Symptom: The job runs for days on one cluster, and freezes within minutes on another, with every GPU at
// 100%.
// Cause: Rank 0 launches on two communicators in one order, and the others in the opposite order. That ends
// only if both kernels run at once, which NCCL does not promise.
// Fix: Launch in one order on all ranks.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::opposite_communicator_order {

void train(Rank& rank, bool statistics_first) {
  const Group logging = rank.world().split(0, rank.id());
  const Buffer gradients = rank.shape_only(1024);
  const Buffer statistics = rank.zeros(4);
  rank.world().barrier();
  logging.barrier();

  for (int step = 0; step < 2; ++step) {
    Work logged;
    if (statistics_first) logged = logging.async().all_reduce(statistics);
    const Work reduced = rank.world().async().all_reduce(gradients);
    if (!statistics_first) logged = logging.async().all_reduce(statistics);
    reduced.wait();
    logged.wait();
    rank.synchronize();
  }
}

HANGFUZZ_LOOP("opposite-communicator-order", .about = "two communicators are used in opposite orders",
              .ranks = {2, 4}, .expect = Verdict::hang)
(Rank& rank) {
  // Rank 0 writes the log, and wants its numbers early.
  train(rank, rank.id() == 0);
}

HANGFUZZ_LOOP("opposite-communicator-order-fixed", .about = "all ranks launch in one order", .ranks = {2, 4})
(Rank& rank) { train(rank, false); }

}  // namespace hangfuzz::scenarios::opposite_communicator_order
