#include <gtest/gtest-spi.h>

#include <hangfuzz/gtest.hpp>

namespace {

void evaluates_alone(hangfuzz::Rank& rank) {
  if (rank.vary(hangfuzz::shared("eval.due"), false) && rank.id() == 2)
    rank.world().all_reduce(rank.zeros(1));
  rank.world().barrier();
}

TEST(Assertion, PassesWhereNothingIsFound) { EXPECT_NO_FINDING(evaluates_alone, .runs = 50); }

TEST(Assertion, FailsWithTheReport) {
  EXPECT_NONFATAL_FAILURE(EXPECT_NO_FINDING(evaluates_alone, .ranks = {2, 3}), "rank 2 calls all_reduce");
}

TEST(Assertion, FailsForALoopThatIsNotThere) {
  EXPECT_NONFATAL_FAILURE(EXPECT_NO_FINDING("nothing"), "there is no loop");
}

}  // namespace
