// Section: evaluation
// Symptom: Validation ends, and then no rank gets past the meter's all-reduce.
// Cause: The current device was never set, so every rank puts the meter's tensor on GPU 0. Rank 0 reuses its
// communicator, while the others wait for it to join them in creating one for GPU 0.
// Fix: Set the device before the first call.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::meter_wrong_device {

void train(Rank& rank) {
  Model network = plain_network(rank, {.device = rank.local_device()});
  Ddp model{network};
  Sgd optimizer{network};
  const Loader loader = even_loader(rank, 2);
  const Evaluation validation{rank, "validation", 2};

  for (int epoch = 0; epoch < 2; ++epoch) {
    train_epoch(model, optimizer, loader);
    Meter loss{rank};
    for (const Batch batch : validation.batches()) loss.add(model.forward(batch, no_grad).item());
    [[maybe_unused]] const double validation_loss = loss.global_mean(rank.world());
  }
}

HANGFUZZ_LOOP("meter-wrong-device", .about = "a meter all-reduces on GPU 0, as the device was never set",
              .ranks = {4, 2}, .expect = Verdict::hang, .selects_device = true)
(Rank& rank) { train(rank); }

HANGFUZZ_LOOP("meter-wrong-device-fixed", .about = "each rank sets its device first", .ranks = {4, 2},
              .selects_device = true)
(Rank& rank) {
  rank.set_device(rank.local_device());
  train(rank);
}

}  // namespace hangfuzz::scenarios::meter_wrong_device
