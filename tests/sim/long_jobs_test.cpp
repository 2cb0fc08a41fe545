// What a front end uses for a long job: cutting a run short, and starting the job again within it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/simulate.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::ElementsAre;

void cut(Rank& rank) { rank.driver().simulation()->cut("the rest", Site::unknown()); }

TEST(Cut, ACallLeftOpenIsNoFinding) {
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    const auto outcome = simulate(backend, 3, [](Rank& rank) {
      rank.world().barrier();
      if (rank.id() == 1) cut(rank);
      rank.world().barrier();
    });
    EXPECT_EQ(verdict_of(outcome), Verdict::ok);
    EXPECT_THAT(outcome.cut, ElementsAre("the rest"));
  }
}

TEST(Cut, ADisagreementBeforeItIsStillFound) {
  const auto outcome = simulate(Backend::nccl, 2, [](Rank& rank) {
    rank.world().all_reduce(rank.zeros(1 + rank.id()));
    cut(rank);
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::mismatch);
}

TEST(Cut, ARankThatLeftEarlierIsStillMissed) {
  const auto outcome = simulate(Backend::nccl, 3, [](Rank& rank) {
    if (rank.id() == 0) return;
    if (rank.id() == 1) cut(rank);
    rank.world().barrier();
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::hang);
}

// In its second life rank 0 alone has a checkpoint, and skips a step.
sim::Outcome with_two_lives(bool is_restart, std::vector<bool>& seen) {
  bool saved = false;
  const auto body = [&](Rank& rank) {
    if (rank.id() == 1) seen.push_back(rank.vary("flaky", false));
    if (!saved || rank.id() != 0) rank.world().all_reduce(rank.zeros(4));
    rank.world().barrier();
    if (!std::exchange(saved, true)) throw detail::StartAgain{is_restart};
  };
  return simulate(Backend::nccl, 2, body, {{"flaky", 1, 0, true}});
}

TEST(StartAgain, ARestartedJobIsJudgedAndCountsItsVisitsOn) {
  std::vector<bool> seen;
  EXPECT_EQ(verdict_of(with_two_lives(true, seen)), Verdict::mismatch);
  EXPECT_THAT(seen, ElementsAre(true, false));
}

TEST(StartAgain, AForgottenAttemptGetsTheSameChoices) {
  std::vector<bool> seen;
  with_two_lives(false, seen);
  EXPECT_THAT(seen, ElementsAre(true, true));
}

}  // namespace
}  // namespace hangfuzz::testing
