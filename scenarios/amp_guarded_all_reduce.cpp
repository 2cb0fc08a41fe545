// Section: end of an epoch
// Symptom: After hours of training one rank is at the epoch barrier, and the others are averaging gradients.
// Cause: The loop averages gradients only if its own are finite, so a rank that overflows is one all-reduce
// short.
// Fix: Average first, and test the averaged gradients.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::amp_guarded_all_reduce {

void train(Rank& rank, void (*finish_step)(Model&, Sgd&, GradScaler&)) {
  Model model = plain_network(rank);
  model.declare_replicated(rank.world());
  Sgd optimizer{model};
  GradScaler scaler{rank};

  for (const Batch batch : even_loader(rank, 4)) {
    optimizer.zero_grad();
    scaler.scale(model.forward(batch)).backward();
    scaler.unscale(optimizer);
    finish_step(model, optimizer, scaler);
    scaler.update();
  }
  rank.world().barrier();
}

void test_then_average(Model& model, Sgd& optimizer, GradScaler& scaler) {
  if (optimizer.gradients_finite(Site{})) average_gradients(model, model.rank().world());
  scaler.step(optimizer);
}

void average_then_test(Model& model, Sgd& optimizer, GradScaler& scaler) {
  average_gradients(model, model.rank().world());
  scaler.step(optimizer);
}

HANGFUZZ_LOOP("amp-guarded-all-reduce", .about = "gradients are averaged only if the local ones are finite",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) { train(rank, test_then_average); }

HANGFUZZ_LOOP("amp-guarded-all-reduce-fixed", .about = "the averaged gradients are tested", .ranks = {2, 4})
(Rank& rank) { train(rank, average_then_test); }

}  // namespace hangfuzz::scenarios::amp_guarded_all_reduce
