// Section: end of an epoch
// Symptom: At the end of an epoch one rank is at the barrier, and the others are in backward.
// Cause: Each rank loops until its own stream ends, and one stream is shorter.
// Fix: Run the epoch inside `Join`, so that a rank without data goes on making the calls.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::short_stream {

HANGFUZZ_LOOP("short-stream", .about = "a rank's stream of data ends early", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  const Stream stream{rank, "train", 4};

  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const Batch batch : stream.open()) train_step(model, optimizer, batch);
    rank.world().barrier();
  }
}

HANGFUZZ_LOOP("short-stream-fixed", .about = "Join covers for the rank that has run out", .ranks = {2, 4})
(Rank& rank) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  const Stream stream{rank, "train", 4};

  for (int epoch = 0; epoch < 2; ++epoch) {
    Join join{{&model}};
    for (const Batch batch : stream.open()) train_step(model, optimizer, batch);
    join.finish();
    rank.world().barrier();
  }
}

}  // namespace hangfuzz::scenarios::short_stream
