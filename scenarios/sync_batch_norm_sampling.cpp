// Section: evaluation
// Symptom: Rank 0 freezes while drawing its sample images, though it avoids the DDP wrapper and gradients.
// Cause: The model is still in training mode, in which SyncBatchNorm gathers statistics from all ranks in
// every forward.
// Fix: Switch to evaluation mode first.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::sync_batch_norm_sampling {

void train(Rank& rank, void (*draw_samples)(Model&)) {
  Model network{rank, {Linear{3, 4}, SyncBatchNorm{4}, Linear{4, 2}}};
  Ddp model{network};
  Sgd optimizer{network};
  const Loader loader = even_loader(rank, 2);

  for (int epoch = 0; epoch < 2; ++epoch) {
    train_epoch(model, optimizer, loader);
    if (rank.id() == 0) draw_samples(network);
    rank.world().barrier();
  }
}

HANGFUZZ_LOOP("sync-batch-norm-sampling", .about = "rank 0 runs SyncBatchNorm alone in training mode",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](Model& network) { network.forward({}, no_grad); });
}

HANGFUZZ_LOOP("sync-batch-norm-sampling-fixed", .about = "rank 0 switches to evaluation mode",
              .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](Model& network) {
    network.eval();
    network.forward({}, no_grad);
  });
}

}  // namespace hangfuzz::scenarios::sync_batch_norm_sampling
