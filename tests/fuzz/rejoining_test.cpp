#include "hangfuzz/fuzz/rejoining.hpp"

#include <gtest/gtest.h>

#include <functional>

namespace hangfuzz::fuzz::rejoining_test {
namespace {

using Change = std::function<void(int rank, int step, detail::StepEnd&)>;
constexpr int steps = 60;
constexpr int never = -1;
constexpr std::uint64_t loop_variable = 1;
constexpr std::uint64_t tokens = 2;
constexpr std::uint64_t patience = 3;

// Step 30 evaluates. Returns the step after which the listener ends the run.
int play(sim::StepListener& listener, const Change& change) {
  listener.begin(2);
  for (int step = 0; step < steps; ++step) {
    for (const int rank : {0, 1}) {
      detail::StepEnd end{.counters = {{loop_variable, step}, {tokens, step * (7 + rank)}},
                          .calls_digest = step == 30 ? 2U : 1U,
                          .calls = static_cast<std::uint64_t>(step)};
      if (step == 0 || step == 30) end.counters.emplace_back(patience, rank == 0 ? step : 0);
      change(rank, step, end);
      if (listener.may_end(rank, end)) return step;
    }
  }
  return never;
}

int end_of(int choice_step, const Change& change) {
  CourseRecorder recorder;
  play(recorder, [](int, int, detail::StepEnd&) {});
  const Course plain = recorder.finish();
  Rejoining rejoining{plain, static_cast<std::uint64_t>(choice_step), 0};
  return play(rejoining, change);
}

Change on_rank_1(const std::function<void(detail::StepEnd&)>& change) {
  return [=](int rank, int /*step*/, detail::StepEnd& end) {
    if (rank == 1) change(end);
  };
}

TEST(Rejoining, ARunGoesOnToANewKindOfStepOrAnEndThatIsNear) {
  const Change none = on_rank_1([](auto&) {});
  EXPECT_EQ(end_of(3, none), 5);
  EXPECT_EQ(end_of(20, none), 30);
  EXPECT_EQ(end_of(50, none), never);
}

TEST(Rejoining, ARankThatHasSlippedOrDriftedHasNotRejoined) {
  EXPECT_EQ(end_of(3, on_rank_1([](auto& end) { ++end.calls; })), never);
  EXPECT_EQ(end_of(3, [](int, int, auto& end) { ++end.calls; }), 5);
  EXPECT_EQ(end_of(3, on_rank_1([](auto& end) { ++end.replicas; })), never);
  EXPECT_EQ(end_of(3, [](int, int, auto& end) { ++end.replicas; }), 5);
}

TEST(Rejoining, ANumberThatFollowsARanksDataIsNoCounter) {
  EXPECT_EQ(end_of(3, on_rank_1([](auto& end) { end.counters.emplace_back(tokens, 1); })), 5);
  EXPECT_EQ(end_of(3, on_rank_1([](auto& end) { end.counters.emplace_back(patience, 1); })), never);
  EXPECT_EQ(end_of(3, on_rank_1([](auto& end) { end.counters.emplace_back(loop_variable, 1); })), never);
}

TEST(Rejoining, AChoiceThatComesLaterThanExpectedPutsOffTheEnd) {
  EXPECT_EQ(end_of(3, [](int, int step, auto& end) { end.choices = step >= 5 ? 2 : 1; }), 7);
}

}  // namespace
}  // namespace hangfuzz::fuzz::rejoining_test
