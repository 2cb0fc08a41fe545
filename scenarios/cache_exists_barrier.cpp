// Section: start-up
// Symptom: The job freezes at start-up, but only with an empty cache, and not every time.
// Cause: The barrier is inside the branch for a missing cache. A rank that looks after rank 0 has written the
// file skips it.
// Fix: Put the barrier outside the branch.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::cache_exists_barrier {

void build_cache(Rank& rank) {
  rank.elapse(Seconds{5});
  rank.store().set("tokens.cache", "tokens");
}

void train(Rank& rank) {
  rank.store().get("tokens.cache");
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  train_epoch(model, optimizer, even_loader(rank, 2));
}

HANGFUZZ_LOOP("cache-exists-barrier", .about = "a barrier sits inside the cache-miss branch", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  if (!rank.store().contains("tokens.cache")) {
    if (rank.id() == 0) build_cache(rank);
    rank.world().barrier();
  }
  train(rank);
}

HANGFUZZ_LOOP("cache-exists-barrier-fixed", .about = "the barrier is outside the branch", .ranks = {2, 4})
(Rank& rank) {
  if (rank.id() == 0 && !rank.store().contains("tokens.cache")) build_cache(rank);
  rank.world().barrier();
  train(rank);
}

}  // namespace hangfuzz::scenarios::cache_exists_barrier
