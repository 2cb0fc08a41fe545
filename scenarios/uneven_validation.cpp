// Section: evaluation
// Symptom: The job freezes as validation ends, with most ranks at the barrier.
// Cause: The validation shards differ in length, and go through the DDP wrapper with gradients on. So every
// forward broadcasts buffers, and a rank with one more batch broadcasts once more.
// Fix: Pad the shards to one length with `DistributedSampler`.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::uneven_validation {

constexpr std::int64_t batch_size = 4;

Dataset held_out(Rank& rank) { return {rank, "validation", (2 * batch_size * rank.world_size()) + 1}; }

void train(Rank& rank, const Loader& validation) {
  Model network = batch_norm_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  const Loader loader = even_loader(rank, 2);

  for (int epoch = 0; epoch < 2; ++epoch) {
    train_epoch(model, optimizer, loader);
    network.eval();
    const Buffer tally = rank.zeros(1);
    for (const Batch batch : validation) tally.add(model.forward(batch).buffer(), 1);
    rank.world().barrier();
    rank.world().all_reduce(tally);
  }
}

HANGFUZZ_LOOP("uneven-validation", .about = "validation shards of different lengths go through DDP",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) { train(rank, Loader{held_out(rank).shard(rank.id(), rank.world_size()), batch_size}); }

HANGFUZZ_LOOP("uneven-validation-fixed", .about = "the shards are padded to one length", .ranks = {2, 4})
(Rank& rank) { train(rank, Loader{DistributedSampler{held_out(rank), rank.world()}, batch_size}); }

}  // namespace hangfuzz::scenarios::uneven_validation
