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

// As a script under `--steps 4`, in a job that has no end.
sim::Outcome four_steps(Backend backend, const std::function<void(Rank&, int)>& step) {
  return simulate(backend, 2, [&](Rank& rank) {
    detail::Simulation& simulation = *rank.driver().simulation();
    for (int number = 1;; ++number) {
      simulation.begin_step();
      if (number == 5) simulation.cut_unless_awaited("the rest", Site::unknown());
      if (number == 6) cut(rank);
      step(rank, number);
      rank.synchronize();
    }
  });
}

void reduce_gradients(Rank& rank) { rank.world().all_reduce(rank.zeros(4)); }

TEST(Steps, ARankThatLeftACallOutOfAStepStillHangsTheOther) {
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    for (const int skipped : {1, 4}) {
      const Finding finding = finding_of(four_steps(backend, [&](Rank& rank, int number) {
        if (rank.id() == 0 || number != skipped) reduce_gradients(rank);
      }));
      EXPECT_EQ(finding.kind, Verdict::hang);
      EXPECT_EQ(finding.summary, "rank 0 waits in all_reduce for rank 1, which left that call out of step " +
                                     std::to_string(skipped));
    }
  }
}

TEST(Steps, ALoneCallAfterTheLastStepIsStillAMismatch) {
  const auto outcome = four_steps(Backend::nccl, [](Rank& rank, int number) {
    reduce_gradients(rank);
    if (rank.id() == 0 && number == 4) rank.world().barrier();
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::mismatch);
}

TEST(Steps, ARankWithoutDataThatKeepsUpTheCallsIsNoFinding) {
  const auto outcome = four_steps(Backend::nccl, [](Rank& rank, int number) {
    reduce_gradients(rank);
    while (rank.id() == 0 && number == 3) {
      reduce_gradients(rank);
      rank.synchronize();
    }
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::ok);
}

TEST(Steps, RanksThatKeepDifferentRhythmsAreNoFinding) {
  const auto outcome = four_steps(Backend::nccl, [](Rank& rank, int number) {
    const int in_bursts = number % 3 == 0 ? 3 : 0;
    for (int call = 0; call < (rank.id() == 0 ? 1 : in_bursts); ++call) reduce_gradients(rank);
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::ok);
}

TEST(LoudStop, ARankThatLeavesBecauseOfAnInjectedErrorIsListedUnlessItGoesOn) {
  const auto run = [](bool goes_on) {
    const auto body = [goes_on](Rank& rank) {
      if (rank.vary("error", false)) {
        rank.driver().simulation()->leave_because_of("out of memory", Site{}, "its traceback");
        if (!goes_on) return;
      } else {
        rank.world().barrier();
      }
      rank.world().barrier();
    };
    return simulate(Backend::nccl, 2, body, {{"error", 1, 0, true}});
  };
  EXPECT_EQ(verdict_of(run(false)), Verdict::ok);
  EXPECT_EQ(run(false).handled.at(0).traceback, "its traceback");
  EXPECT_EQ(verdict_of(run(true)), Verdict::hang);
}

// After the restart rank 0 alone has a checkpoint, and skips a step.
sim::Outcome started_twice(bool is_restart, std::vector<bool>& seen) {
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
  EXPECT_EQ(verdict_of(started_twice(true, seen)), Verdict::mismatch);
  EXPECT_THAT(seen, ElementsAre(true, false));
}

TEST(StartAgain, AForgottenAttemptGetsTheSameChoices) {
  std::vector<bool> seen;
  started_twice(false, seen);
  EXPECT_THAT(seen, ElementsAre(true, true));
}

}  // namespace
}  // namespace hangfuzz::testing
