// Section: end of an epoch
// Symptom: The first epoch never ends: rank 0 is in backward, and the others are at the barrier.
// Cause: Whole files are dealt out to the ranks, and their number is not a multiple of the number of ranks.
// Fix: Before each step, agree on whether every rank still has a batch.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::uneven_file_shards {

Loader own_files(Rank& rank) {
  constexpr std::int64_t batches_per_file = 2;
  const Dataset files{rank, "files", rank.world_size() + 1};
  return Stream{rank, "train", batches_per_file * files.shard(rank.id(), rank.world_size()).count}.open();
}

HANGFUZZ_LOOP("uneven-file-shards", .about = "files are dealt out unevenly", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  for (const Batch batch : own_files(rank)) train_step(model, optimizer, batch);
  rank.world().barrier();
}

HANGFUZZ_LOOP("uneven-file-shards-fixed", .about = "all ranks stop when the first runs out", .ranks = {2, 4})
(Rank& rank) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  const Loader loader = own_files(rank);
  for (auto next = loader.begin(); !any_rank(rank, next == loader.end()); ++next) {
    train_step(model, optimizer, *next);
  }
  rank.world().barrier();
}

}  // namespace hangfuzz::scenarios::uneven_file_shards
