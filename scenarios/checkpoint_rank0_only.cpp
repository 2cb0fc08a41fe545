// Section: evaluation
// Symptom: The first checkpoint never finishes: rank 0 is in the save, and the others are at the barrier.
// Cause: A distributed checkpoint gathers a plan from every rank, but only rank 0 calls it.
// Fix: Save on all ranks.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::checkpoint_rank0_only {

void train(Rank& rank, bool saves) {
  Model network = plain_network(rank);
  Fsdp model{network};
  Sgd optimizer{network};
  const Checkpointer checkpointer{rank};

  for (const Batch batch : even_loader(rank, 2)) {
    optimizer.zero_grad();
    model.forward(batch).backward();
    optimizer.step();
  }
  if (saves) checkpointer.save("checkpoint");
  rank.world().barrier();
}

HANGFUZZ_LOOP("checkpoint-rank0-only", .about = "only rank 0 calls a collective checkpoint", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) { train(rank, rank.id() == 0); }

HANGFUZZ_LOOP("checkpoint-rank0-only-fixed", .about = "all ranks save", .ranks = {2, 4})
(Rank& rank) { train(rank, true); }

}  // namespace hangfuzz::scenarios::checkpoint_rank0_only
