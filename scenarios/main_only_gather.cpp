// Section: evaluation
// Symptom: The main process freezes while collecting predictions, and the others wait for everyone.
// Cause: The gather sits under the guard for the main process, but it needs every rank's part.
// Fix: Gather on all ranks, and use the result on the main one.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::main_only_gather {

Buffer predict(Rank& rank) {
  Model model = plain_network(rank);
  const Buffer predictions = rank.zeros(1);
  for (const Batch batch : even_loader(rank, 2, "test"))
    predictions.add(model.forward(batch, no_grad).buffer(), 1);
  return predictions;
}

HANGFUZZ_LOOP("main-only-gather", .about = "only the main process gathers the predictions", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  const Buffer own = predict(rank);
  const Buffer all = rank.zeros(rank.world_size());
  if (rank.id() == 0) {
    rank.world().all_gather(all, own);
    [[maybe_unused]] const auto written = all.read();
  }
  rank.world().barrier();
}

HANGFUZZ_LOOP("main-only-gather-fixed", .about = "every rank takes part in the gather", .ranks = {2, 4})
(Rank& rank) {
  const Buffer own = predict(rank);
  const Buffer all = rank.zeros(rank.world_size());
  rank.world().all_gather(all, own);
  if (rank.id() == 0) {
    [[maybe_unused]] const auto written = all.read();
  }
  rank.world().barrier();
}

}  // namespace hangfuzz::scenarios::main_only_gather
