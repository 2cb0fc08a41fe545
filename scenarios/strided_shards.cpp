// Section: end of an epoch
// Symptom: After the data set has grown by a few samples, rank 0 is in backward while the others are at the
// barrier.
// Cause: The data is sharded by hand with a stride. Unless its size is a multiple of the number of ranks, the
// first ranks can get one more batch.
// Fix: Shard with `DistributedSampler`, which pads.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::strided_shards {

constexpr std::int64_t batch_size = 4;

Dataset training_set(Rank& rank) { return {rank, "train", 3 * batch_size * rank.world_size()}; }

void train(Rank& rank, Samples samples) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  for (const Batch batch : Loader{samples, batch_size}) train_step(model, optimizer, batch);
  rank.world().barrier();
}

HANGFUZZ_LOOP("strided-shards", .about = "hand-made shards differ in length for some data set sizes",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) { train(rank, training_set(rank).shard(rank.id(), rank.world_size())); }

HANGFUZZ_LOOP("strided-shards-fixed", .about = "DistributedSampler pads the shards", .ranks = {2, 4})
(Rank& rank) { train(rank, DistributedSampler{training_set(rank), rank.world()}); }

}  // namespace hangfuzz::scenarios::strided_shards
