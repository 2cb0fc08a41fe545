// Section: end of an epoch
// Symptom: One rank logs that it ran out of memory and skipped a batch. Later the job freezes at the epoch
// barrier.
// Cause: The handler goes on to the next batch, past the gradient all-reduce that the other ranks make.
// Fix: Catch the error, then vote on skipping.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::caught_oom {

bool try_backward(Model& model, const Batch& batch) {
  try {
    model.forward(batch).backward();
    return true;
  } catch (const OutOfMemory&) {
    return false;
  }
}

void train(Rank& rank, bool (*skips)(Rank&, bool failed)) {
  Model model{rank, {Linear{3, 4}, Attention{}, Linear{4, 2}}};
  model.declare_replicated(rank.world());
  Sgd optimizer{model};

  for (const Batch batch : even_loader(rank, 4)) {
    optimizer.zero_grad();
    if (skips(rank, !try_backward(model, batch))) continue;
    average_gradients(model, rank.world());
    optimizer.step();
  }
  rank.world().barrier();
}

HANGFUZZ_LOOP("caught-oom", .about = "a rank that catches out-of-memory skips the all-reduce",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](Rank&, bool failed) { return failed; });
}

HANGFUZZ_LOOP("caught-oom-fixed", .about = "the ranks vote on skipping", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](Rank& self, bool failed) { return any_rank(self, failed); });
}

}  // namespace hangfuzz::scenarios::caught_oom
