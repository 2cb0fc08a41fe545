// Section: end of an epoch
// Symptom: A pipeline freezes on an epoch's last batch.
// Cause: The first stage cuts a short batch into fewer microbatches. The later stages do not see the data,
// and wait for the usual number.
// Fix: Drop the short batch.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::pipeline_short_batch {

constexpr std::int64_t batch_size = 4;

void train(Rank& rank, Remainder remainder) {
  Model stage{rank, {Linear{4, 4}}};
  Sgd optimizer{stage};
  const Dataset dataset{rank, "train", 2 * batch_size};

  for (const Batch loaded : Loader{dataset.all(), batch_size, remainder}) {
    const Batch batch = rank.id() == 0 ? loaded : Batch{.size = batch_size};
    Pipeline pipeline{stage, {.schedule = Schedule::gpipe, .microbatches = static_cast<int>(batch.size)}};
    optimizer.zero_grad();
    pipeline.step(batch);
    optimizer.step();
  }
  rank.synchronize();
}

HANGFUZZ_LOOP("pipeline-short-batch", .about = "the first stage sends fewer microbatches for a short batch",
              .ranks = {2, 4}, .expect = Verdict::hang)
(Rank& rank) { train(rank, Remainder::keep); }

HANGFUZZ_LOOP("pipeline-short-batch-fixed", .about = "the short batch is dropped", .ranks = {2, 4})
(Rank& rank) { train(rank, Remainder::drop); }

}  // namespace hangfuzz::scenarios::pipeline_short_batch
