// Section: start-up
// Symptom: The job freezes at start-up about one time in three.
// Cause: The first rank to take a lock draws the seed and broadcasts it as the root. The others assume that
// this was rank 0.
// Fix: Name the root in advance.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::first_come_leader {

void train(Rank& rank, int root) {
  const Buffer seed = rank.buffer({static_cast<double>(rank.random()() % 1000)}, DType::i64);
  rank.world().broadcast(seed, root);
  rank.replicated("seed", seed);

  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  train_epoch(model, optimizer, even_loader(rank, 2));
}

HANGFUZZ_LOOP("first-come-leader", .about = "the root of a broadcast is whoever came first", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  const bool has_lock = rank.store().add("run.lock", 1) == 1;
  train(rank, has_lock ? rank.id() : 0);
}

HANGFUZZ_LOOP("first-come-leader-fixed", .about = "rank 0 is always the root", .ranks = {2, 4})
(Rank& rank) { train(rank, 0); }

}  // namespace hangfuzz::scenarios::first_come_leader
