// Section: training
// Symptom: Expert parallelism passes with a balanced router, and freezes or gives garbage with a trained one.
// Cause: The all-to-all uses the numbers of tokens that a rank sends as the numbers that it receives.
// Fix: Exchange the counts first.
#include <numeric>

#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::experts_symmetric_splits {

void dispatch(Rank& rank, Splits (*splits_for)(Rank&, const std::vector<std::int64_t>& sent)) {
  const auto tokens = [&](const std::vector<std::int64_t>& counts) {
    return rank.shape_only(std::reduce(counts.begin(), counts.end()));
  };
  for (const Batch batch : even_loader(rank, 3)) {
    const Splits splits = splits_for(rank, route_tokens(rank, batch, rank.world_size()));
    rank.world().all_to_all(tokens(splits.output), tokens(splits.input), splits);
  }
}

HANGFUZZ_LOOP("experts-symmetric-splits", .about = "an all-to-all assumes that it receives what it sends",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) {
  dispatch(rank, [](Rank&, const std::vector<std::int64_t>& sent) { return Splits{sent, sent}; });
}

HANGFUZZ_LOOP("experts-symmetric-splits-fixed", .about = "the counts are exchanged first", .ranks = {2, 4})
(Rank& rank) {
  dispatch(rank, [](Rank& self, const std::vector<std::int64_t>& sent) {
    return exchange_splits(self, self.world(), sent);
  });
}

}  // namespace hangfuzz::scenarios::experts_symmetric_splits
