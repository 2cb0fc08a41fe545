// Section: end of an epoch
// Symptom: A job that survives uneven inputs and overflows freezes on an overflow near the end of an epoch.
// Cause: After a skipped step the ranks gather a report, which is safe while all of them are training. A rank
// that has already joined does not make that call.
// Fix: Count the skipped steps, and report them after `Join`.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::overflow_after_join {

void report(Rank& rank, int skipped) { all_gather_object(rank, rank.world(), std::to_string(skipped)); }

int train(Rank& rank, void (*on_skip)(Rank&, int skipped)) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  GradScaler scaler{rank};

  int skipped = 0;
  Join join{{&model}};
  for (const Batch batch : Stream{rank, "train", 6}.open()) {
    optimizer.zero_grad();
    scaler.scale(model.forward(batch)).backward();
    if (!scaler.step(optimizer)) on_skip(rank, ++skipped);
    scaler.update();
  }
  join.finish();
  return skipped;
}

HANGFUZZ_LOOP("overflow-after-join", .about = "an overflow report is gathered after a rank has joined",
              .ranks = {2}, .expect = Verdict::mismatch)
(Rank& rank) { train(rank, report); }

HANGFUZZ_LOOP("overflow-after-join-fixed", .about = "the report waits until Join has finished", .ranks = {2})
(Rank& rank) {
  report(rank, train(rank, [](Rank&, int) {}));
}

}  // namespace hangfuzz::scenarios::overflow_after_join
