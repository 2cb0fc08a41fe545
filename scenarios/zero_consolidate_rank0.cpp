// Section: evaluation
// Symptom: Rank 0 freezes while saving the optimizer's state, and the others in their next step.
// Cause: ZeRO's state is spread over the ranks. Consolidating it is a collective, but it sits under the guard
// for rank 0.
// Fix: Consolidate on all ranks, and write on rank 0.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::zero_consolidate_rank0 {

void train(Rank& rank, bool consolidates) {
  Model network = plain_network(rank);
  Ddp model{network};
  ZeroOptimizer optimizer{network};
  const Loader loader = even_loader(rank, 2);

  for (int epoch = 0; epoch < 2; ++epoch) {
    train_epoch(model, optimizer, loader);
    if (consolidates) optimizer.consolidate_state_dict();
    if (rank.id() == 0) rank.store().set("optimizer.pt", "state");
  }
}

HANGFUZZ_LOOP("zero-consolidate-rank0", .about = "only rank 0 consolidates ZeRO's state", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) { train(rank, rank.id() == 0); }

HANGFUZZ_LOOP("zero-consolidate-rank0-fixed", .about = "all ranks consolidate", .ranks = {2, 4})
(Rank& rank) { train(rank, true); }

}  // namespace hangfuzz::scenarios::zero_consolidate_rank0
