// Section: evaluation
// Symptom: Rank 0 leaves the barrier and saves its checkpoint, but the other ranks never leave it.
// Cause: Rank 0 alone evaluates through the DDP wrapper. Its first forward broadcasts buffers, even without
// gradients, and that broadcast is paired with the others' barrier.
// Fix: Evaluate the inner module.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::rank0_eval_ddp {

void train(Rank& rank, void (*evaluate)(Ddp&, const Batch&)) {
  Model network = batch_norm_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  const Loader loader = even_loader(rank, 2);
  const Evaluation test{rank, "test", 2};

  for (int epoch = 0; epoch < 2; ++epoch) {
    train_epoch(model, optimizer, loader);
    if (test.due() && rank.id() == 0) {
      network.eval();
      for (const Batch batch : test.batches()) evaluate(model, batch);
    }
    rank.world().barrier();
  }
}

HANGFUZZ_LOOP("rank0-eval-ddp", .about = "rank 0 alone evaluates through the DDP wrapper", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](Ddp& model, const Batch& batch) { model.forward(batch, no_grad); });
}

HANGFUZZ_LOOP("rank0-eval-ddp-fixed", .about = "rank 0 evaluates the inner module", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](Ddp& model, const Batch& batch) { model.module().forward(batch, no_grad); });
}

}  // namespace hangfuzz::scenarios::rank0_eval_ddp
