// Section: end of an epoch
// Symptom: Uneven inputs still freeze the job, though the loop runs inside `Join`.
// Cause: `Join` makes DDP's and ZeRO's calls for a rank that has run out, but not the loop's own all-reduce
// of the loss.
// Fix: Keep the loss local inside `Join`, and reduce it afterwards.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::join_misses_own_all_reduce {

void train(Rank& rank, void (*record)(Rank&, Meter&, const Loss&)) {
  Model network = plain_network(rank);
  Ddp model{network};
  ZeroOptimizer optimizer{network};
  Meter losses{rank};

  Join join{{&model, &optimizer}};
  for (const Batch batch : Stream{rank, "train", 3}.open()) {
    optimizer.zero_grad();
    Loss loss = model.forward(batch);
    loss.backward();
    optimizer.step();
    record(rank, losses, loss);
  }
  join.finish();
  [[maybe_unused]] const double logged = losses.global_mean(rank.world());
}

HANGFUZZ_LOOP("join-misses-own-all-reduce", .about = "Join does not cover the loop's own all-reduce",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank,
        [](Rank& self, Meter& losses, const Loss& loss) { losses.add(mean_over_ranks(self, loss.item())); });
}

HANGFUZZ_LOOP("join-misses-own-all-reduce-fixed", .about = "the loss is reduced after Join", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](Rank&, Meter& losses, const Loss& loss) { losses.add(loss.item()); });
}

}  // namespace hangfuzz::scenarios::join_misses_own_all_reduce
