// Short verbs for tests that search a loop.
#pragma once

#include "hangfuzz/fuzz/campaign.hpp"
#include "support/simulate.hpp"

namespace hangfuzz::testing {

inline fuzz::Target target_of(Body body, std::vector<int> ranks = {2}, std::uint64_t runs = 300) {
  return {.loop = {.name = "test", .body = std::move(body)},
          .job = {.target = "test"},
          .settings = {.cases = {}, .world_sizes = std::move(ranks), .runs = runs}};
}

// Two faults with nothing in common, and a third that takes two choices.
inline void three_faults(Rank& rank) {
  if (rank.vary("a", false)) rank.world().broadcast(rank.zeros(1), 0);
  rank.world().barrier();
  if (rank.vary("b", false)) rank.world().all_reduce(rank.zeros(2));
  rank.world().barrier();
  if (rank.vary(shared("eval"), false) && rank.vary("batches", 10, 0, 100) > 41)
    rank.world().all_reduce(rank.zeros(3));
  rank.world().barrier();
}

// "overflow@1#0=true".
inline std::string choices_of(const Finding& finding) {
  std::string text;
  for (const AppliedChoice& applied : finding.choices) {
    const Choice& choice = applied.choice;
    text += (text.empty() ? "" : " ") + choice.point + "@" + std::to_string(choice.rank) + "#" +
            std::to_string(choice.occurrence) + "=" + to_string(choice.value);
  }
  return text;
}

}  // namespace hangfuzz::testing
