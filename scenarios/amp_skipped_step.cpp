// Section: training
// Symptom: Some ranks stop at the barrier and the rest before the step, and only with a big model on many
// GPUs. Now and then the job finishes instead, with replicas that differ.
// Cause: The gradients are all-reduced inside the optimizer's step. A rank whose gradients overflow skips
// that step, and from then on runs one iteration ahead.
// Fix: All-reduce the gradients before the scaler looks at them, so that all ranks skip together.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::amp_skipped_step {

constexpr std::int64_t steps = 8;
constexpr std::int64_t barrier_every = 4;

double learning_rate(const Batch& batch) { return 1.0 / static_cast<double>(8 + batch.index); }

class AveragingSgd : public Sgd {
 public:
  using Sgd::Sgd;

 protected:
  void apply(const Site& site) override {
    average_gradients(model(), model().rank().world());
    model().rank().synchronize();
    Sgd::apply(site);
  }
};

HANGFUZZ_LOOP("amp-skipped-step", .about = "the loss scaler skips a step that holds the all-reduce",
              .ranks = {8, 2}, .expect = Verdict::mismatch)
(Rank& rank) {
  Model model = plain_network(rank);
  model.declare_replicated(rank.world());
  AveragingSgd optimizer{model};
  GradScaler scaler{rank};

  for (const Batch batch : even_loader(rank, steps)) {
    optimizer.zero_grad();
    optimizer.set_learning_rate(learning_rate(batch));
    scaler.scale(model.forward(batch)).backward();
    scaler.step(optimizer);
    scaler.update();
    if ((batch.index + 1) % barrier_every == 0) rank.world().barrier();
  }
}

HANGFUZZ_LOOP("amp-skipped-step-fixed", .about = "the gradients are reduced before the scaler looks",
              .ranks = {8, 2})
(Rank& rank) {
  Model model = plain_network(rank);
  model.declare_replicated(rank.world());
  Sgd optimizer{model};
  GradScaler scaler{rank};

  for (const Batch batch : even_loader(rank, steps)) {
    optimizer.zero_grad();
    optimizer.set_learning_rate(learning_rate(batch));
    scaler.scale(model.forward(batch)).backward();
    average_gradients(model, rank.world());
    scaler.step(optimizer);
    scaler.update();
    if ((batch.index + 1) % barrier_every == 0) rank.world().barrier();
  }
}

}  // namespace hangfuzz::scenarios::amp_skipped_step
