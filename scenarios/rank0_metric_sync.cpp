// Section: evaluation
// Symptom: The job freezes after rank 0's last validation batch.
// Cause: Computing the metric synchronises across ranks, but only rank 0 computes it. The others are in the
// next epoch's buffer broadcast.
// Fix: Create the metric with `sync_on_compute` off.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::rank0_metric_sync {

void train(Rank& rank, Metric& accuracy) {
  Model network{rank, {Linear{3, 4}, SyncBatchNorm{4}, Linear{4, 2}}};
  Ddp model{network};
  Sgd optimizer{network};
  const Loader loader = even_loader(rank, 2);
  const Evaluation validation{rank, "validation", 2};

  for (int epoch = 0; epoch < 2; ++epoch) {
    train_epoch(model, optimizer, loader);
    if (validation.due() && rank.id() == 0) {
      network.eval();
      for (const Batch batch : validation.batches()) {
        accuracy.update(model.module().forward(batch, no_grad).item());
      }
      accuracy.compute();
      accuracy.reset();
    }
  }
}

HANGFUZZ_LOOP("rank0-metric-sync", .about = "rank 0 alone computes a metric that synchronises",
              .backend = Backend::gloo, .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) {
  Metric accuracy{rank};
  train(rank, accuracy);
}

HANGFUZZ_LOOP("rank0-metric-sync-fixed", .about = "the metric does not synchronise", .backend = Backend::gloo,
              .ranks = {2, 4})
(Rank& rank) {
  Metric accuracy{rank, {.sync_on_compute = false}};
  train(rank, accuracy);
}

}  // namespace hangfuzz::scenarios::rank0_metric_sync
