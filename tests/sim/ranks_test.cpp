// What a rank's code can count on: its values, its exceptions, and clear errors for misuse.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "hangfuzz/trace/errors.hpp"
#include "support/simulate.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::HasSubstr;

std::string error_of(const Body& body) { return finding_of(simulate(Backend::nccl, 2, body)).summary; }

void wait_for_ever(Rank& rank) { rank.store().get("never"); }

TEST(Misuse, NamesTheCause) {
  EXPECT_THAT(error_of([](Rank& rank) { rank.world().broadcast(rank.zeros(1), 5); }),
              HasSubstr("the root 5 is outside group 'world', which has ranks 0-1"));
  EXPECT_THAT(error_of([](Rank& rank) { rank.world().send(rank.zeros(1), -1); }),
              HasSubstr("the peer -1 is outside"));
  EXPECT_THAT(error_of([](Rank& rank) { rank.new_group({0}).barrier(); }),
              HasSubstr("rank 1 crashed: barrier: this rank is not a member"));
  EXPECT_THAT(error_of([](Rank& rank) { rank.world().all_gather(rank.zeros(3), rank.zeros(2)); }),
              HasSubstr("the output has 3 elements, but needs 4"));
  EXPECT_THAT(error_of([](Rank& rank) { static_cast<void>(rank.shape_only(1).item()); }),
              HasSubstr("cannot read a shape-only buffer"));
  EXPECT_THAT(
      error_of([](Rank& rank) { rank.world().all_reduce(rank.zeros(1, DType::f32, Device::host())); }),
      HasSubstr("host memory"));
  EXPECT_THAT(error_of([](Rank& rank) { static_cast<void>(rank.new_group({0, 2})); }),
              HasSubstr("no rank 2"));
  EXPECT_THAT(error_of([](Rank& rank) {
                rank.store().set("count", "twelve");
                rank.store().add("count", 1);
              }),
              HasSubstr("'count' does not hold a number"));
  EXPECT_THROW(simulate(Backend::nccl, 0, [](Rank& /*rank*/) {}), BadInput);
}

TEST(Values, HalfPrecisionRoundsAndOverflowsAsOnAGpu) {
  const auto outcome = simulate(Backend::nccl, 2, [](Rank& rank) {
    const Buffer half = rank.buffer({40000, 2049, 2051, 6e-8, -0.1}, DType::f16);
    EXPECT_EQ(half.read(), (std::vector<double>{40000, 2048, 2052, std::ldexp(1, -24), -0.0999755859375}));
    rank.world().all_reduce(half);
    EXPECT_TRUE(std::isinf(half.read()[0]));
    EXPECT_EQ(rank.buffer({257, 259}, DType::bf16).read(), (std::vector<double>{256, 260}));
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::ok);
}

TEST(Values, RanksThatShareAGatheredResultStillWriteTheirOwn) {
  const auto outcome = simulate(Backend::gloo, 3, [](Rank& rank) {
    const Buffer all = rank.zeros(3);
    rank.world().all_gather(all, rank.buffer({1.0 + rank.id()}));
    all.slice(rank.id(), 1).fill(0);
    rank.world().barrier();
    std::vector<double> expected{1, 2, 3};
    expected[rank.id()] = 0;
    EXPECT_EQ(all.read(), expected);
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::ok);
}

TEST(Values, AShapeOnlyBufferOfAnySizeIsFree) {
  const auto outcome = simulate(Backend::nccl, 64,
                                [](Rank& rank) { rank.world().all_reduce(rank.shape_only(70'000'000'000)); });
  EXPECT_EQ(verdict_of(outcome), Verdict::ok);
}

TEST(Values, ThatWouldComeFromAShapeOnlyBufferAreNotMadeUp) {
  const auto outcome = simulate(Backend::nccl, 2, [](Rank& rank) {
    rank.world().all_reduce(rank.id() == 0 ? rank.zeros(1) : rank.shape_only(1));
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::inconclusive);
}

TEST(Replicas, MustBeEqualWithNanEqualToNan) {
  const auto holding = [](double on_rank_2) {
    return simulate(Backend::nccl, 4, [=](Rank& rank) {
      rank.replicated("weight", rank.buffer({rank.id() == 0 ? NAN : -NAN, rank.id() == 2 ? on_rank_2 : 0.0}));
    });
  };
  EXPECT_EQ(verdict_of(holding(-0.0)), Verdict::ok);
  EXPECT_EQ(finding_of(holding(1)).summary,
            "the job finishes, but 'weight' differs between ranks 0-1,3 and rank 2");
}

TEST(Exceptions, EachRankKeepsItsOwnAcrossACall) {
  const auto outcome = simulate(Backend::gloo, 4, [](Rank& rank) {
    try {
      try {
        throw std::runtime_error{std::to_string(rank.id())};
      } catch (...) {
        rank.world().barrier();
        throw;
      }
    } catch (const std::runtime_error& error) {
      EXPECT_EQ(error.what(), std::to_string(rank.id()));
    }
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::ok);
}

TEST(Exceptions, AfterAFaultOnlyThoseAboutCommunicationCount) {
  const std::vector<Choice> nan{{.point = "nan", .rank = 1, .value = true}};
  const auto stops_loudly = [](Rank& rank) {
    if (rank.vary("nan", false)) throw std::runtime_error{"the loss is NaN"};
    rank.world().barrier();
  };
  const auto outcome = simulate(Backend::nccl, 2, stops_loudly, nan);
  EXPECT_EQ(verdict_of(outcome), Verdict::ok);
  EXPECT_EQ(outcome.handled.at(0).summary, "the loss is NaN");

  const auto misuses = [](Rank& rank) {
    rank.world().broadcast(rank.zeros(1), rank.vary("nan", false) ? 9 : 0);
  };
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, misuses, nan)), Verdict::crash);
  EXPECT_EQ(error_of([](Rank& /*rank*/) { throw std::runtime_error{"no data"}; }),
            "ranks 0-1 crashed: no data");
}

TEST(StuckRanks, AreUnwoundEvenIfTheirDestructorsMakeCalls) {
  int destroyed = 0;
  simulate(Backend::gloo, 3, [&](Rank& rank) {
    const std::shared_ptr<void> guard{nullptr, [&](void* /*nothing*/) {
                                        rank.world().barrier();
                                        ++destroyed;
                                      }};
    wait_for_ever(rank);
  });
  EXPECT_EQ(destroyed, 3);
}

// Such ranks are abandoned with what they hold, which LeakSanitizer would rightly report.
#ifndef __SANITIZE_ADDRESS__
TEST(StuckRanks, ThatCannotBeUnwoundDoNotSpoilTheNextRun) {
  const Body swallows = [](Rank& rank) {
    for (;;) {
      try {
        wait_for_ever(rank);
      } catch (...) {
        continue;
      }
    }
  };
  const Body in_a_destructor = [](Rank& rank) {
    const std::shared_ptr<void> guard{nullptr, [&](void* /*nothing*/) { wait_for_ever(rank); }};
  };
  for (const Body& body : {swallows, in_a_destructor}) {
    sim::Simulator simulator{Loop{.body = body}, Job{}};
    EXPECT_EQ(verdict_of(simulator.run({.world_size = 2})), Verdict::hang);
    EXPECT_EQ(verdict_of(simulator.run({.world_size = 3})), Verdict::hang);
  }
}
#endif

TEST(Points, ALocalChoiceIsForOneVisitOfOneRankAndASharedOneForAll) {
  std::vector<std::string> seen(2);
  const auto body = [&](Rank& rank) {
    for (int step = 0; step < 3; ++step) {
      seen[rank.id()] += std::to_string(rank.vary("local", 1, 0, 5));
      seen[rank.id()] += rank.vary(shared("shared"), false) ? "y" : "n";
    }
  };
  const auto outcome =
      simulate(Backend::nccl, 2, body,
               {{"local", 1, 2, std::int64_t{99}}, {"shared", no_rank, 1, true}, {"gone", 0, 0, true}});
  EXPECT_EQ(seen, (std::vector<std::string>{"1n1y1n", "1n1y5n"}));
  EXPECT_EQ(outcome.applied.size(), 2);
}

TEST(Scale, AHangAmongManyRanksIsStillTwoSides) {
  const auto outcome = simulate(Backend::nccl, 5000, [](Rank& rank) {
    const Buffer value = rank.zeros(1);
    for (int step = rank.id() == 77 ? 1 : 0; step < 3; ++step) rank.world().all_reduce(value);
    rank.world().barrier();
  });
  EXPECT_EQ(ops_of(finding_of(outcome).cause), "0-76,78-4999 all_reduce, 77 barrier");
}

}  // namespace
}  // namespace hangfuzz::testing
