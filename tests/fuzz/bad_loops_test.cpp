// Whatever a loop does, the campaign reports it and keeps what it has found.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "hangfuzz/trace/files.hpp"
#include "support/fuzzing.hpp"
#include "support/temporary_folder.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::HasSubstr;

// A loop with an ordinary mismatch to find, in which rank 1 can also be made to misbehave.
Result search_with(const Body& misbehave, const TemporaryFolder& folder) {
  const auto body = [&](Rank& rank) {
    if (rank.vary("extra", false)) rank.world().all_reduce(rank.zeros(1));
    rank.world().barrier();
    if (rank.id() == 1 && rank.vary("misbehave", false)) misbehave(rank);
  };
  fuzz::Target target = target_of(body, {2}, 20);
  target.settings.cases = folder.path();
  target.settings.sandbox = false;  // One loop leaves word for its next run.
  target.settings.max_calls = 10'000;
  target.settings.stall_seconds = 1;
  return fuzz::run_campaign(target);
}

void expect_crash(const Body& misbehave, const std::string& summary) {
  const TemporaryFolder folder;
  const Result result = search_with(misbehave, folder);
  ASSERT_EQ(result.findings.size(), 2);
  EXPECT_EQ(result.runs, 20);
  EXPECT_EQ(result.findings[0].kind, Verdict::mismatch);
  EXPECT_THAT(result.findings[1].summary, HasSubstr("rank 1 crashed: " + summary));

  EXPECT_EQ(choices_of(result.findings[1]), "misbehave@1#0=true");
  EXPECT_TRUE(std::filesystem::exists(result.findings[1].case_path));
}

void expect_endless(const Body& misbehave) {
  const TemporaryFolder folder;
  const Result result = search_with(misbehave, folder);
  EXPECT_EQ(result.verdict(), Verdict::mismatch);
  ASSERT_EQ(result.inconclusive.size(), 1);
  EXPECT_THAT(result.inconclusive[0].summary, HasSubstr("never ends: rank 1"));
  EXPECT_TRUE(std::filesystem::exists(result.inconclusive[0].case_path));
  EXPECT_EQ(result.runs, 20);
}

int recurse(int depth) {
  volatile int local = depth;
  return depth < 0 ? 0 : recurse(local + 1) + local;
}

TEST(BadLoops, ASegfault) {
  expect_crash([](Rank& /*rank*/) { static_cast<void>(std::raise(SIGSEGV)); }, "signal 11");
}

TEST(BadLoops, AStackOverflow) {
  expect_crash([](Rank& /*rank*/) { recurse(0); }, "it overflowed its stack");
}

void fail_an_assertion(Rank& /*rank*/) {
  static_cast<void>(std::fputs("assertion failed\n", stderr));
  std::abort();
}

TEST(BadLoops, AnAbortIsShownWithItsMessage) {
  const Finding finding = fuzz::run_campaign(target_of(fail_an_assertion)).findings.at(0);
  EXPECT_THAT(finding.summary, HasSubstr("rank 0 crashed: signal 6"));
  EXPECT_THAT(finding.detail, HasSubstr("assertion failed"));
}

TEST(BadLoops, AnAbortOrAnErrorExitAfterAFaultHasHandledIt) {
  for (const Body& stop : {Body{fail_an_assertion}, Body{[](Rank& /*rank*/) { std::_Exit(7); }}}) {
    const Result result = search_with(stop, TemporaryFolder{});
    EXPECT_EQ(result.findings.size(), 1);
    EXPECT_EQ(result.runs, 20);
    EXPECT_THAT(result.notes, ::testing::Contains(HasSubstr("counts as handling it: rank 1")));
  }
}

TEST(BadLoops, ASpin) {
  expect_endless([](Rank& /*rank*/) {
    for (volatile bool spinning = true; spinning;) {
    }
  });
}

TEST(BadLoops, EndlessCalls) {
  expect_endless([](Rank& rank) {
    const Group alone = rank.new_group({1});
    for (;;) alone.barrier();
  });
}

TEST(BadLoops, EndlessPolling) {
  expect_endless([](Rank& rank) {
    while (!rank.store().contains("never")) rank.sleep(Seconds{1});
  });
}

TEST(BadLoops, AWorkerKilledFromOutsideCostsNothing) {
  const TemporaryFolder folder;
  const auto killed_once = [&](Rank& /*rank*/) {
    if (std::filesystem::exists(folder.path() / "killed")) return;
    write_file(folder.path() / "killed", "");
    static_cast<void>(std::raise(SIGKILL));
  };
  const Result result = search_with(killed_once, folder);
  EXPECT_EQ(result.findings.size(), 1);
  EXPECT_TRUE(result.inconclusive.empty());
  EXPECT_EQ(result.runs, 20);
}

TEST(BadLoops, OneThatIsNotDeterministicIsNamedAsSuch) {
  const Result at_once = fuzz::run_campaign(target_of([](Rank& rank) {
    static int starts = 0;
    rank.world().all_reduce(rank.zeros(++starts));
  }));
  EXPECT_EQ(at_once.verdict(), Verdict::inconclusive);
  EXPECT_THAT(at_once.inconclusive.at(0).summary, HasSubstr("not deterministic: two plain runs"));

  const Result later = fuzz::run_campaign(target_of([](Rank& rank) {
    static int starts = 0;
    if (++starts != 41) rank.world().barrier();
  }));
  EXPECT_EQ(later.verdict(), Verdict::inconclusive);
  EXPECT_THAT(later.inconclusive.at(0).summary, HasSubstr("the same run again did not"));
}

}  // namespace
}  // namespace hangfuzz::testing
