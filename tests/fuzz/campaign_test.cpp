#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "hangfuzz/fuzz/case_store.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"
#include "support/fuzzing.hpp"
#include "support/temporary_folder.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

// A rank that sees a NaN skips its step alone.
void skips_alone(Rank& rank) {
  for (int step = 0; step < 10; ++step) {
    if (rank.vary("nan", false)) continue;
    rank.world().all_reduce(rank.zeros(4));
  }
  rank.world().barrier();
}

// The fix: vote first, so that all ranks skip or none does.
void skips_together(Rank& rank) {
  for (int step = 0; step < 10; ++step) {
    const Buffer skip = rank.buffer({rank.vary("nan", false) ? 1.0 : 0.0});
    rank.world().all_reduce(skip, Reduction::max);
    if (skip.item() == 0) rank.world().all_reduce(rank.zeros(4));
  }
  rank.world().barrier();
}

std::string findings_of(const Result& result) {
  std::string text;
  for (const Finding& finding : result.findings)
    text += std::to_string(finding.first_run) + " " + choices_of(finding) + "\n";
  return text;
}

TEST(Campaign, FindsWhatAPlainRunMissesAndShrinksIt) {
  EXPECT_EQ(fuzz::run_once(target_of(skips_alone), {.world_size = 8}).verdict(), Verdict::ok);
  const Result result = fuzz::run_campaign(target_of(skips_alone, {8}));
  ASSERT_EQ(result.findings.size(), 1);
  EXPECT_EQ(result.runs, 300);
  EXPECT_EQ(result.findings[0].world_size, 2);
  EXPECT_EQ(choices_of(result.findings[0]), "nan@1#0=true");
}

TEST(Campaign, SaysWhatACleanSearchCovered) {
  const Result result = fuzz::run_campaign(target_of(skips_together, {2, 3}));
  EXPECT_EQ(result.verdict(), Verdict::ok);
  const auto nan = std::ranges::find(result.coverage.points, "nan", &PointCoverage::point);
  ASSERT_NE(nan, result.coverage.points.end());
  EXPECT_EQ(nan->reached, 300);
  EXPECT_GT(nan->varied, 100);
  EXPECT_THAT(result.coverage.unreached_kinds, Contains("amp"));
  EXPECT_EQ(result.coverage.world_sizes, (std::vector{2, 3}));
}

TEST(Campaign, ReportsEachDistinctFindingOnceAtItsSmallest) {
  const Result result = fuzz::run_campaign(target_of(three_faults, {2, 4}, 1000));
  ASSERT_EQ(result.findings.size(), 3) << findings_of(result);
  EXPECT_THAT(choices_of(result.findings[2]), ::testing::MatchesRegex("eval@-1#0=true batches@[01]#0=42"));
}

TEST(Campaign, DependsOnTheSeedAndNotOnJobs) {
  fuzz::Target target = target_of(three_faults, {2, 4}, 1000);
  const Result alone = fuzz::run_campaign(target);
  target.settings.jobs = 3;
  const Result together = fuzz::run_campaign(target);
  EXPECT_EQ(together.trace_hash, alone.trace_hash);
  EXPECT_EQ(findings_of(together), findings_of(alone));

  target.settings.seed = 2;
  EXPECT_NE(fuzz::run_campaign(target).trace_hash, alone.trace_hash);
}

// Many points of one kind, and after them one of a kind that only three ranks reach.
void crowded(Rank& rank) {
  for (int point = 0; point < 40; ++point) std::ignore = rank.vary("knob" + std::to_string(point), false);
  std::ignore = rank.vary("constant", 1, 1, 1);
  if (rank.world_size() == 3) std::ignore = rank.vary(Point{.name = "rare", .kind = "restart"}, false);
  rank.world().barrier();
}

TEST(Campaign, TriesEveryKindOnceBeforeAnyTwiceAndListsTheRest) {
  const auto untried_after = [](std::uint64_t runs) {
    fuzz::Target target = target_of(crowded, {2, 3}, runs);
    target.settings.disabled_kinds = {"nccl"};
    return untried_in(fuzz::run_campaign(target).coverage);
  };
  const std::vector<std::string> kinds{"restart", "schedule", "slow", "user"};
  EXPECT_EQ(untried_after(2).kinds, kinds);
  for (std::size_t tried = 1; tried <= kinds.size(); ++tried)
    EXPECT_EQ(untried_after(2 + tried).kinds.size(), kinds.size() - tried);
  EXPECT_EQ(untried_after(2 + kinds.size()).points.size(), 39);
  EXPECT_TRUE(untried_after(300).points.empty());
}

TEST(Campaign, KeepsTwoCrashesAtOneLineApartAndOneWithTwoNumbersTogether) {
  const TemporaryFolder folder;
  fuzz::Target target = target_of([](Rank& rank) {
    const auto value = rank.vary(shared("value"), 5, 0, 9);
    if (value != 5)
      throw RankError{(value < 5 ? "too small: " : "too large: ") + std::to_string(value), Site{}};
  });
  target.settings.cases = folder.path();
  const Result result = fuzz::run_campaign(target);
  ASSERT_EQ(result.findings.size(), 2);
  EXPECT_NE(result.findings[0].case_path, result.findings[1].case_path);
}

TEST(ShortEpochs, AreBlamedForACrashOnlyIfTheUncutJobDoesNotShowIt) {
  const auto fails = [](Rank& rank) {
    rank.driver().report(detail::FailedAfterShortEpoch{});
    throw RankError{"no batches", Site{}};
  };
  const auto with_uncut = [&](Body uncut) {
    fuzz::Target target = target_of(fails, {2}, 3);
    target.loop.uncut_body = std::move(uncut);
    return target;
  };
  const Body ends = [](Rank& /*rank*/) {};
  EXPECT_EQ(fuzz::run_once(with_uncut(fails), {}).verdict(), Verdict::crash);
  EXPECT_EQ(fuzz::run_campaign(with_uncut(fails)).verdict(), Verdict::crash);
  EXPECT_THAT(fuzz::run_once(with_uncut(ends), {}).inconclusive.at(0).summary, HasSubstr("only with"));
  EXPECT_EQ(fuzz::run_campaign(with_uncut(ends)).verdict(), Verdict::inconclusive);

  fuzz::Target of_days =
      with_uncut([](Rank& /*rank*/) { std::this_thread::sleep_for(std::chrono::days{3}); });
  of_days.settings.control_seconds = 0.1;
  EXPECT_THAT(fuzz::run_once(of_days, {}).inconclusive.at(0).notes, Contains(HasSubstr("time limit")));
}

TEST(Campaign, LeavesAKindAloneThatIsSwitchedOff) {
  fuzz::Target target = target_of(skips_alone);
  target.settings.disabled_kinds = {"user"};
  EXPECT_EQ(fuzz::run_campaign(target).verdict(), Verdict::ok);
}

TEST(Campaign, FindsARankThatIsLateForTheClock) {
  const Result result = fuzz::run_campaign(target_of([](Rank& rank) {
    for (int step = 0; step < 20 && rank.now() < Seconds{100}; ++step) {
      rank.elapse(Seconds{10});
      rank.world().all_reduce(rank.zeros(1));
      rank.synchronize();
    }
    rank.world().barrier();
  }));
  ASSERT_EQ(result.verdict(), Verdict::mismatch);
  EXPECT_THAT(choices_of(result.findings[0]), HasSubstr("rank.late_clock"));
}

TEST(Campaign, NeverTripsATimeoutWithADelayOfItsOwn) {
  const Result result = fuzz::run_campaign(target_of([](Rank& rank) {
    static_cast<void>(rank.now());
    rank.new_group({0, 1}, Seconds{1}).barrier();
  }));
  EXPECT_EQ(result.verdict(), Verdict::ok);
}

TEST(SavedCases, AreTriedFirstAndNotCounted) {
  const TemporaryFolder folder;
  fuzz::Target target = target_of(skips_alone, {4});
  target.settings.runs = 1;
  const Result before = fuzz::run_campaign(target);
  EXPECT_EQ(before.verdict(), Verdict::ok);

  target.settings.cases = folder.path();
  target.settings.runs = 100;
  const Finding found = fuzz::run_campaign(target).findings.at(0);
  const Case saved = fuzz::load_case(found.case_path);
  EXPECT_EQ(identity_of(fuzz::run_once(target, saved.plan).findings.at(0)), identity_of(found));

  write_file(folder.path() / "damaged.json", "{");
  target.settings.runs = 1;
  const Result after = fuzz::run_campaign(target);
  EXPECT_EQ(after.verdict(), Verdict::mismatch);
  EXPECT_EQ(after.runs, 1);
  EXPECT_EQ(after.trace_hash, before.trace_hash);
  EXPECT_THAT(after.notes, Contains(HasSubstr("damaged.json")));
}

TEST(SavedCases, AFolderThatCannotBeWrittenLosesNoFinding) {
  const TemporaryFolder folder;
  write_file(folder.path() / "file", "");
  fuzz::Target target = target_of(skips_alone);
  target.settings.cases = folder.path() / "file" / "cases";
  const Result result = fuzz::run_campaign(target);
  ASSERT_EQ(result.findings.size(), 1);
  EXPECT_THAT(result.findings[0].notes, Contains(HasSubstr(R"("point":"nan")")));
}

fuzz::Target exhaustive(Body body, int ranks, int faults) {
  fuzz::Target target = target_of(std::move(body), {ranks}, 1'000'000);
  target.job.backend = Backend::gloo;
  target.settings.exhaustive = faults;
  return target;
}

TEST(Exhaustive, RunsEachCombinationOnce) {
  const Result result = fuzz::run_campaign(exhaustive(skips_together, 2, 2));
  EXPECT_EQ(result.coverage.exhaustive, 2);
  EXPECT_EQ(result.runs, 1 + 20 + 20 * 19 / 2);
}

TEST(Exhaustive, FindsAFaultExactlyWhenItIsWithinTheBound) {
  const auto needs_two = [](Rank& rank) {
    if (rank.vary("a", false) && rank.vary("b", 0, 0, 9) == 6) return;
    rank.world().barrier();
  };
  EXPECT_EQ(fuzz::run_campaign(exhaustive(needs_two, 3, 1)).verdict(), Verdict::ok);
  EXPECT_EQ(fuzz::run_campaign(exhaustive(needs_two, 3, 2)).verdict(), Verdict::mismatch);
}

TEST(Exhaustive, ReachesEveryOrderOfRacingAccesses) {
  // Three ranks draw two tickets each, and one particular order of the six draws is fatal.
  std::string order = "001122";
  do {
    const auto body = [order](Rank& rank) {
      bool mine = true;
      for (int draw = 0; draw < 2; ++draw)
        mine &= order[rank.store().add("ticket", 1) - 1] == '0' + rank.id();
      const Buffer all = rank.buffer({mine ? 1.0 : 0.0});
      rank.world().all_reduce(all, Reduction::min);
      if (all.item() == 1) throw std::runtime_error{"that order"};
    };
    EXPECT_EQ(fuzz::run_campaign(exhaustive(body, 3, 0)).verdict(), Verdict::crash) << order;
  } while (std::ranges::next_permutation(order).found);
}

TEST(Exhaustive, LetsAPollComeTooEarlyOnlyWhereItCan) {
  const auto both_see_it_running = [](bool wait_first) {
    return [wait_first](Rank& rank) {
      const Work work = rank.world().async().barrier();
      if (wait_first) work.wait();
      const Buffer done = rank.buffer({work.is_completed() ? 1.0 : 0.0});
      rank.world().all_reduce(done, Reduction::max);
      if (done.item() == 0) throw std::runtime_error{"nobody saw it complete"};
    };
  };
  EXPECT_EQ(fuzz::run_campaign(exhaustive(both_see_it_running(false), 2, 1)).verdict(), Verdict::crash);
  EXPECT_EQ(fuzz::run_campaign(exhaustive(both_see_it_running(true), 2, 2)).verdict(), Verdict::ok);
}

TEST(Exhaustive, IsInconclusiveIfTheBudgetEndsFirst) {
  fuzz::Target target = exhaustive(skips_together, 2, 2);
  target.settings.runs = 210;
  const Result result = fuzz::run_campaign(target);
  EXPECT_EQ(result.verdict(), Verdict::inconclusive);
  EXPECT_EQ(result.runs, 210);
  EXPECT_FALSE(result.coverage.exhaustive);
}

}  // namespace
}  // namespace hangfuzz::testing
