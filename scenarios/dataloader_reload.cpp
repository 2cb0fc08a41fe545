// Section: end of an epoch
// Symptom: At the end of the second epoch one rank starts another batch alone.
// Cause: The loader is rebuilt each epoch from the rank's own mean loss, so its length can differ by rank.
// Fix: Reduce the value before rebuilding the loader from it.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::dataloader_reload {

constexpr std::int64_t batch_size = 4;

// Trains on half of the data once the loss is low.
void train(Rank& rank, double (*mean_of)(Rank&, Meter&)) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  const Dataset dataset{rank, "train", 4 * batch_size * rank.world_size()};
  Loader loader{DistributedSampler{dataset, rank.world()}, batch_size};

  for (int epoch = 0; epoch < 2; ++epoch) {
    Meter losses{rank};
    for (const Batch batch : loader) {
      optimizer.zero_grad();
      Loss loss = model.forward(batch);
      loss.backward();
      optimizer.step();
      losses.add(loss.item());
    }
    rank.world().barrier();
    const std::int64_t size = mean_of(rank, losses) < 0.8 ? dataset.size() / 2 : dataset.size();
    loader.reload(DistributedSampler{dataset.subset(size), rank.world()});
  }
}

HANGFUZZ_LOOP("dataloader-reload", .about = "the loader is rebuilt from a rank-local value", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](Rank&, Meter& losses) { return losses.local_mean(); });
}

HANGFUZZ_LOOP("dataloader-reload-fixed", .about = "the value is reduced first", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](Rank& self, Meter& losses) { return losses.global_mean(self.world()); });
}

}  // namespace hangfuzz::scenarios::dataloader_reload
