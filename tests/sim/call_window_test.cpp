// Which of a rank's calls the record of a run holds.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/simulate.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::ElementsAre;

// Rank r makes 3r calls by itself. Its call i has 100r + i elements.
void uneven_calls(Rank& rank) {
  const Group alone = rank.world().split(rank.id(), 0);
  for (int index = 1; index <= 3 * rank.id(); ++index) alone.all_reduce(rank.zeros(100 * rank.id() + index));
}

std::vector<std::int64_t> counts_in(const sim::Outcome& outcome, int rank) {
  std::vector<std::int64_t> counts;
  for (const Event& event : outcome.trace->ranks.at(rank).events) {
    EXPECT_EQ(event.index, event.call.count % 100);
    counts.push_back(event.call.count);
  }
  return counts;
}

TEST(CallWindow, HoldsEachRanksLatestCallsInOrder) {
  sim::Simulator simulator{Loop{.name = "test", .body = uneven_calls}, Job{}};
  const auto outcome = simulator.run({.world_size = 3}, {.window = 4, .keep_trace = true});
  EXPECT_THAT(counts_in(outcome, 0), ElementsAre(0));
  EXPECT_THAT(counts_in(outcome, 1), ElementsAre(0, 101, 102, 103));
  EXPECT_THAT(counts_in(outcome, 2), ElementsAre(203, 204, 205, 206));
}

TEST(CallWindow, ChangesItsShapeFromRunToRun) {
  sim::Simulator simulator{Loop{.name = "test", .body = uneven_calls}, Job{}};
  const auto last_rank = [&](int ranks, std::size_t window) {
    return counts_in(simulator.run({.world_size = ranks}, {.window = window, .keep_trace = true}), ranks - 1);
  };
  EXPECT_THAT(last_rank(2, 3), ElementsAre(101, 102, 103));
  EXPECT_THAT(last_rank(4, 2), ElementsAre(308, 309));
  EXPECT_THAT(last_rank(4, 0), ElementsAre());
  EXPECT_THAT(last_rank(4, 5), ElementsAre(305, 306, 307, 308, 309));
  EXPECT_THAT(last_rank(4, 1), ElementsAre(309));
}

}  // namespace
}  // namespace hangfuzz::testing
