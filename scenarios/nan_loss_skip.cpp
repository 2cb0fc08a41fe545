// Section: end of an epoch
// Symptom: Soon after one rank logs a NaN loss, the job freezes at the end of the epoch.
// Cause: That rank alone skips backward, and so makes one gradient all-reduce fewer than the others.
// Fix: Vote on it, so that all ranks skip the batch or none does.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::nan_loss_skip {

void train(Rank& rank, bool (*skips)(Rank&, const Loss&)) {
  Model network{rank, {Linear{3, 4}, Linear{4, 2}, MaskedLoss{}}};
  Ddp model{network};
  Sgd optimizer{network};

  for (const Batch batch : even_loader(rank, 4)) {
    optimizer.zero_grad();
    Loss loss = model.forward(batch);
    if (skips(rank, loss)) continue;
    loss.backward();
    optimizer.step();
  }
  rank.world().barrier();
}

HANGFUZZ_LOOP("nan-loss-skip", .about = "a rank with a NaN loss skips backward alone", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](Rank&, const Loss& loss) { return !loss.is_finite(); });
}

HANGFUZZ_LOOP("nan-loss-skip-fixed", .about = "the ranks vote on skipping", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](Rank& self, const Loss& loss) { return any_rank(self, !loss.is_finite()); });
}

}  // namespace hangfuzz::scenarios::nan_loss_skip
