// Section: wrong results
// Symptom: The job finishes, but the ranks' checkpoints differ, and the model is worse than on one GPU.
// Cause: The learning rate is cut when a rank's own validation loss stalls. DDP keeps the gradients equal,
// not the steps taken with them.
// Fix: Average the loss over the ranks before giving it to the scheduler.
#include <algorithm>
#include <limits>

#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::local_lr_plateau {

void train(Rank& rank, double (*judged_by)(Rank&, double)) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  const Loader loader = even_loader(rank, 2);
  const Evaluation validation{rank, "validation", 2};

  double best = std::numeric_limits<double>::infinity();
  for (int epoch = 0; epoch < 3; ++epoch) {
    train_epoch(model, optimizer, loader);
    for (const Batch batch : validation.batches()) network.forward(batch, no_grad);
    const double loss = judged_by(rank, validation.local_result(1.0 - (0.1 * epoch)));
    if (loss >= best) optimizer.set_learning_rate(0.01);
    best = std::min(best, loss);
  }
}

HANGFUZZ_LOOP("local-lr-plateau", .about = "a plateau scheduler follows the local validation loss",
              .ranks = {2, 4}, .expect = Verdict::divergence)
(Rank& rank) {
  train(rank, [](Rank&, double own) { return own; });
}

HANGFUZZ_LOOP("local-lr-plateau-fixed", .about = "the scheduler follows the mean over ranks", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](Rank& self, double own) { return mean_over_ranks(self, own); });
}

}  // namespace hangfuzz::scenarios::local_lr_plateau
