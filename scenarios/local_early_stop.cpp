// Section: end of the job
// Symptom: One rank prints that it stops early and waits at the final barrier, while the others train on.
// Cause: Early stopping looks at each rank's own validation loss, which can fail to improve on one rank
// alone.
// Fix: Average the loss over the ranks before judging it.
#include <limits>

#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::local_early_stop {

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
    if (loss >= best) break;
    best = loss;
  }
  rank.world().barrier();
}

HANGFUZZ_LOOP("local-early-stop", .about = "early stopping uses the local validation loss", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](Rank&, double own) { return own; });
}

HANGFUZZ_LOOP("local-early-stop-fixed", .about = "early stopping uses the mean over ranks", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](Rank& self, double own) { return mean_over_ranks(self, own); });
}

}  // namespace hangfuzz::scenarios::local_early_stop
