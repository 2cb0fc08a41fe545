#include <gtest/gtest-spi.h>

#include <fstream>
#include <hangfuzz/gtest.hpp>

#include "support/temporary_folder.hpp"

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

TEST(Assertion, ChangesFilesOnlyIfItIsLet) {
  const hangfuzz::testing::TemporaryFolder folder;
  const auto logs = [&](hangfuzz::Rank& /*rank*/) { std::ofstream{folder.path() / "log"} << "done"; };
  EXPECT_NO_FINDING(logs, .runs = 5);
  EXPECT_FALSE(std::filesystem::remove(folder.path() / "log"));
  EXPECT_NO_FINDING(logs, .runs = 5, .sandbox = false);
  EXPECT_TRUE(std::filesystem::remove(folder.path() / "log"));
  setenv("HANGFUZZ_NO_SANDBOX", "1", 1);
  EXPECT_NO_FINDING(logs, .runs = 5);
  unsetenv("HANGFUZZ_NO_SANDBOX");
  EXPECT_TRUE(std::filesystem::remove(folder.path() / "log"));
}

TEST(Assertion, FailsForALoopThatIsNotThere) {
  EXPECT_NONFATAL_FAILURE(EXPECT_NO_FINDING("nothing"), "there is no loop");
}

}  // namespace
