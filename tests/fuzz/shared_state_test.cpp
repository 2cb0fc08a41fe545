// What simulated ranks share and real ones do not: a process, and its thread.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "hangfuzz/fuzz/rank_process.hpp"
#include "support/fuzzing.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::HasSubstr;

int this_rank = 0;

void rank0_reduces_alone(Rank& rank) {
  this_rank = rank.id();
  rank.world().barrier();
  if (this_rank == 0) rank.world().all_reduce(rank.zeros(1));
  rank.world().barrier();
}

TEST(SharedState, ARankNumberInAGlobalIsNotOk) {
  const Result result = fuzz::run_campaign(target_of(rank0_reduces_alone));
  ASSERT_EQ(result.verdict(), Verdict::inconclusive);
  EXPECT_THAT(result.inconclusive[0].summary, HasSubstr("rank 0's call 2 is all_reduce of 1 elements at"));
  EXPECT_THAT(result.inconclusive[0].notes.at(0), HasSubstr("rank 0 calls all_reduce"));
}

TEST(SharedState, WhatOnlyFibersGetWrongIsNoFinding) {
  const Result result = fuzz::run_campaign(target_of([](Rank& rank) {
    this_rank = rank.id();
    rank.world().barrier();
    if (this_rank != rank.id()) rank.world().barrier();
  }));
  EXPECT_EQ(result.verdict(), Verdict::inconclusive);
}

TEST(LongSharedState, AGlobalThatChangesNoCallIsHarmlessInALongRunToo) {
  const auto body = [](Rank& rank) {
    this_rank = rank.id();
    for (int step = 0; step < 5100; ++step) rank.world().barrier();
  };
  const Result result = fuzz::run_campaign(target_of(body, {2}, 2));
  EXPECT_EQ(result.verdict(), Verdict::ok);
  EXPECT_THAT(result.notes, ::testing::IsEmpty());
}

TEST(SharedState, WithTooManyRanksTheResultSaysThatItWasNotChecked) {
  EXPECT_THAT(fuzz::run_campaign(target_of(rank0_reduces_alone, {40}, 1)).notes,
              ::testing::Contains(HasSubstr("not checked whether the ranks share")));
}

TEST(SharedState, AProcessSeesWhatCallsDoToViewsThatOverlap) {
  const auto body = [](Rank& rank) {
    std::array<float, 3> memory{1, 2, 3};
    const auto part = [&](int first, int count) {
      return rank.view(&memory.at(first), count, DType::f32, rank.current_device(), nullptr);
    };
    rank.world().barrier();
    if (rank.id() == 1) rank.sleep(Seconds{1});  // So rank 0's calls are pending together.
    rank.world().all_reduce(part(1, 2));
    rank.world().all_reduce(part(0, 2));
    rank.synchronize();
    if (memory != std::array<float, 3>{2, 8, 6}) throw std::runtime_error{"wrong values"};
  };
  const Loop apart = fuzz::with_a_process_per_rank({.body = body});
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, apart.body)), Verdict::ok);
}

TEST(SharedState, ACallFromAnotherThreadIsInconclusiveAtItsLine) {
  const std::uint32_t line = Site{}.line + 1;
  const auto body = [](Rank& rank) { std::thread{[&] { rank.world().barrier(); }}.join(); };
  const Result result = fuzz::run_campaign(target_of(body));
  ASSERT_EQ(result.verdict(), Verdict::inconclusive);
  EXPECT_THAT(result.inconclusive[0].summary, HasSubstr("from another thread"));
  EXPECT_EQ(result.inconclusive[0].cause.at(0).call.site.line, line);
}

}  // namespace
}  // namespace hangfuzz::testing
