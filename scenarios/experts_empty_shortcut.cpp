// Section: training
// Symptom: Expert parallelism freezes once in many thousand steps.
// Cause: A rank whose expert got no tokens skips the all-to-all that returns the results, although it needs
// its own tokens back. It takes every rank avoiding that expert in the same step.
// Fix: Make the all-to-all even with nothing to send.
#include <numeric>

#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::experts_empty_shortcut {

void train(Rank& rank, bool (*returns_results)(const Buffer& received)) {
  const auto tokens = [&](const std::vector<std::int64_t>& counts) {
    return rank.shape_only(std::reduce(counts.begin(), counts.end()));
  };
  for (const Batch batch : even_loader(rank, 4)) {
    const Splits splits = exchange_splits(rank, rank.world(), route_tokens(rank, batch, rank.world_size()));
    const Buffer own = tokens(splits.input);
    const Buffer received = tokens(splits.output);
    rank.world().all_to_all(received, own, splits);
    if (returns_results(received)) rank.world().all_to_all(own, received, {splits.input, splits.output});
  }
  rank.world().barrier();
}

HANGFUZZ_LOOP("experts-empty-shortcut", .about = "an expert with no tokens skips the returning all-to-all",
              .ranks = {2}, .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](const Buffer& received) { return received.count() > 0; });
}

HANGFUZZ_LOOP("experts-empty-shortcut-fixed", .about = "the all-to-all is made even when empty", .ranks = {2})
(Rank& rank) {
  train(rank, [](const Buffer&) { return true; });
}

}  // namespace hangfuzz::scenarios::experts_empty_shortcut
