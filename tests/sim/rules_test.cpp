// One test for each rule of docs/model.md about what blocks and what pairs.
#include <gtest/gtest.h>

#include "support/simulate.hpp"

namespace hangfuzz::testing {
namespace {

constexpr std::int64_t large = 8 << 20;
const Choice unbuffered{.point = "nccl.unbuffered", .value = true};
const Choice serial_kernels{.point = "nccl.serial_kernels", .value = true};

void one_reduces_and_reads(Rank& rank) {
  const Buffer value = rank.zeros(2);
  rank.world().barrier();
  if (rank.id() == 0) rank.world().all_reduce(value);
  static_cast<void>(value.read());
}

TEST(Nccl, TheHostBlocksAtTheReadAndNotAtTheCall) {
  const Finding finding = finding_of(simulate(Backend::nccl, 2, one_reduces_and_reads));
  EXPECT_EQ(finding.kind, Verdict::hang);
  EXPECT_EQ(ops_of(finding.cause), "0 all_reduce, 1 exit");
  EXPECT_EQ(ops_of(finding.stuck), "0 read, 1 exit");
  EXPECT_EQ(finding.stuck[0].call.site.line, finding.cause[0].call.site.line + 1);
}

TEST(Gloo, TheHostBlocksInTheCallAndNoticesAnExit) {
  const Finding finding = finding_of(simulate(Backend::gloo, 2, one_reduces_and_reads));
  EXPECT_EQ(finding.kind, Verdict::mismatch);
  EXPECT_EQ(ops_of(finding.stuck), "0 all_reduce, 1 exit");
}

TEST(Nccl, ACallLeftUnmatchedAtExitIsAMismatch) {
  for (const std::int64_t count : {std::int64_t{1}, large}) {
    const auto outcome = simulate(Backend::nccl, 2, [&](Rank& rank) {
      rank.world().barrier();
      if (rank.id() == 0) rank.world().broadcast(rank.shape_only(count), 0);
    });
    EXPECT_EQ(verdict_of(outcome), Verdict::mismatch);
    EXPECT_EQ(ops_of(finding_of(outcome).cause), "0 broadcast, 1 exit");
  }
}

void connect_pair(Rank& rank) {
  for (const int sender : {0, 1}) {
    if (rank.id() == sender) rank.world().send(rank.zeros(1), 1 - sender);
    if (rank.id() != sender) rank.world().recv(rank.zeros(1), sender);
  }
}

Body send_then_recv(std::int64_t count, int messages) {
  return [=](Rank& rank) {
    const Buffer data = rank.shape_only(count);
    connect_pair(rank);
    for (int sent = 0; sent < messages; ++sent) rank.world().send(data, 1 - rank.id());
    for (int taken = 0; taken < messages; ++taken) rank.world().recv(data, 1 - rank.id());
    rank.synchronize();
  };
}

TEST(Nccl, ASendFinishesUnmatchedOnlyWhileItFitsTheBuffer) {
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, send_then_recv(4, 8))), Verdict::ok);
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, send_then_recv(4, 9))), Verdict::hang);
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, send_then_recv(large, 1))), Verdict::hang);
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, send_then_recv(4, 1), {unbuffered})), Verdict::hang);
}

TEST(Gloo, ASendAlwaysWaitsForItsRecv) {
  const Finding finding = finding_of(simulate(Backend::gloo, 2, send_then_recv(1, 1)));
  EXPECT_EQ(finding.kind, Verdict::hang);
  EXPECT_EQ(ops_of(finding.cause), "0-1 send");
}

TEST(Nccl, ABufferedSendDeliversWhatTheBufferHeldThen) {
  double received = 0;
  simulate(Backend::nccl, 2, [&](Rank& rank) {
    const Buffer value = rank.buffer({1.0 + rank.id()});
    connect_pair(rank);
    rank.world().send(value, 1 - rank.id());
    value.fill(9);
    rank.world().recv(value, 1 - rank.id());
    if (rank.id() == 0) received = value.item();
  });
  EXPECT_EQ(received, 2);
}

TEST(Rules, OnlyGlooLooksAtTags) {
  const auto body = [](Rank& rank) {
    if (rank.id() == 0) rank.world().send(rank.zeros(1), 1, 7);
    if (rank.id() == 1) rank.world().recv(rank.zeros(1), 0, 8);
  };
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, body)), Verdict::ok);
  EXPECT_EQ(verdict_of(simulate(Backend::gloo, 2, body)), Verdict::hang);
}

TEST(Gloo, AnAbsentRankHoldsOnlyItsDependants) {
  const auto without_rank_3 = [](Op op) {
    const auto outcome = simulate(Backend::gloo, 4, [op](Rank& rank) {
      if (rank.id() == 3) return;
      if (op == Op::broadcast) rank.world().broadcast(rank.zeros(1), 0);
      if (op == Op::gather) rank.world().gather(rank.zeros(4), rank.zeros(1), 0);
    });
    return ops_of(finding_of(outcome).stuck);
  };
  EXPECT_EQ(without_rank_3(Op::broadcast), "0,2-3 exit, 1 broadcast");
  EXPECT_EQ(without_rank_3(Op::gather), "0 gather, 1-3 exit");
}

Body opposite_orders(bool async) {
  return [async](Rank& rank) {
    std::vector groups{rank.new_group({0, 1}), rank.new_group({0, 1})};
    for (const Group& group : groups) group.barrier();
    if (rank.id() == 1) std::swap(groups[0], groups[1]);
    for (const Group& group : groups) {
      if (async) group.async().all_reduce(rank.zeros(1));
      if (!async) group.all_reduce(rank.zeros(1));
    }
    rank.synchronize();
  };
}

TEST(Nccl, TwoCommunicatorsInOppositeOrdersWaitForEachOther) {
  const Finding finding = finding_of(simulate(Backend::nccl, 2, opposite_orders(false)));
  EXPECT_EQ(finding.kind, Verdict::hang);
  ASSERT_EQ(ops_of(finding.cause), "0 all_reduce, 1 all_reduce");
  EXPECT_EQ(finding.cause[0].group + finding.cause[1].group, "12");
  EXPECT_EQ(finding.waits.size(), 2);
}

TEST(Nccl, OnTheirOwnStreamsTheyHangOnlyIfKernelsRunOneAtATime) {
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, opposite_orders(true))), Verdict::ok);
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, opposite_orders(true), {serial_kernels})), Verdict::hang);
}

TEST(Nccl, EachDeviceHasACommunicatorOfItsOwn) {
  const auto body = [](Rank& rank) {
    rank.world().barrier();
    const Buffer value = rank.zeros(1, DType::f32, Device::gpu(0));
    rank.world().all_reduce(value);
    static_cast<void>(value.item());
  };
  const Finding finding = finding_of(simulate(Backend::nccl, 4, body));
  EXPECT_EQ(finding.kind, Verdict::hang);
  EXPECT_EQ(ops_of(finding.stuck), "0 read, 1-3 all_reduce");
  EXPECT_TRUE(finding.cause.at(1).connecting);
  EXPECT_EQ(verdict_of(simulate(Backend::gloo, 4, body)), Verdict::ok);
}

TEST(Nccl, TwoRanksOnOneGpuFail) {
  const auto outcome = simulate(Backend::nccl, 2, [](Rank& rank) {
    rank.world().all_reduce(rank.zeros(1, DType::f32, Device::gpu(0)));
  });
  EXPECT_EQ(finding_of(outcome).summary,
            "ranks 0-1 crashed: NCCL: duplicate GPU: ranks 0 and 1 both use GPU 0");
}

TEST(Rules, GroupsCreatedOnlyByTheirMembersShareAName) {
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    const auto outcome = simulate(backend, 4, [](Rank& rank) {
      const int first = rank.id() / 2 * 2;
      rank.new_group({first, first + 1}).barrier();
    });
    EXPECT_EQ(ops_of(finding_of(outcome).cause), "0-1 new_group, 2-3 new_group");
  }
}

TEST(Rules, OnlyGlooBlocksInNewGroup) {
  const auto body = [](Rank& rank) {
    if (rank.id() == 0) static_cast<void>(rank.new_group({0, 1}));
  };
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, body)), Verdict::ok);
  EXPECT_EQ(ops_of(finding_of(simulate(Backend::gloo, 2, body)).cause), "0 new_group, 1 exit");
}

TEST(Rules, SplitOrdersMembersByKey) {
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    std::vector<std::vector<double>> seen(5);
    const auto outcome = simulate(backend, 5, [&](Rank& rank) {
      const Group half = rank.world().split(rank.id() == 4 ? -1 : rank.id() % 2, -rank.id());
      if (!half.is_member()) return;
      const Buffer all = rank.zeros(half.size());
      half.all_gather(all, rank.buffer({1.0 * rank.id()}));
      seen[rank.id()] = all.read();
    });
    EXPECT_EQ(verdict_of(outcome), Verdict::ok);
    EXPECT_EQ(seen, (std::vector<std::vector<double>>{{2, 0}, {3, 1}, {2, 0}, {3, 1}, {}}));
  }
}

TEST(Rules, OneCollectiveMayBeReachedFromDifferentLines) {
  const auto outcome = simulate(Backend::nccl, 2, [](Rank& rank) {
    if (rank.id() == 0) rank.world().barrier();
    if (rank.id() == 1) rank.world().barrier();
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::ok);
}

TEST(Rules, UnevenSplitsMustAgreePairByPair) {
  const auto outcome = simulate(Backend::nccl, 2, [](Rank& rank) {
    const Splits splits{.output = {1, 1}, .input = {1, rank.id() == 0 ? 3 : 1}};
    rank.world().all_to_all(rank.zeros(2), rank.zeros(rank.id() == 0 ? 4 : 2), splits);
  });
  EXPECT_EQ(finding_of(outcome).summary,
            "rank 0 calls all_to_all with 3 elements where rank 1 calls all_to_all with 1 element");
}

TEST(Diagnosis, NamesTheExtraCallThatWasPairedUnseen) {
  const auto outcome = simulate(Backend::gloo, 2, [](Rank& rank) {
    for (int step = 0; step < 6; ++step) {
      rank.world().all_reduce(rank.zeros(1), Reduction::sum, {"loop", 1});
      if (step == 2 && rank.id() == 0) rank.world().all_reduce(rank.zeros(1), Reduction::sum, {"loop", 2});
    }
    rank.world().barrier({"loop", 3});
  });
  const Finding finding = finding_of(outcome);
  EXPECT_EQ(ops_of(finding.cause), "0 all_reduce, 1 barrier");
  ASSERT_EQ(finding.slip.size(), 2);
  EXPECT_EQ(to_string(finding.slip[0].call.site), "loop:2");
  EXPECT_EQ(finding.slip[0].call.sequence, 4);
}

TEST(Time, ARankThatIsAwayLongerThanTheTimeoutTripsIt) {
  const auto away_for = [](double seconds) {
    return [seconds](Rank& rank) {
      rank.world().barrier();
      if (rank.id() == 0) rank.elapse(Seconds{seconds});
      rank.world().barrier();
      EXPECT_NEAR(rank.now().count(), seconds, 1e-3);
    };
  };
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, away_for(599))), Verdict::ok);
  EXPECT_EQ(verdict_of(simulate(Backend::gloo, 2, away_for(601))), Verdict::ok);
  const Finding finding = finding_of(simulate(Backend::nccl, 2, away_for(601)));
  EXPECT_EQ(finding.kind, Verdict::timeout);
  EXPECT_EQ(ops_of(finding.cause), "1 barrier, 0 absent");
}

TEST(Time, AGroupHasItsOwnTimeout) {
  const auto outcome = simulate(Backend::gloo, 2, [](Rank& rank) {
    rank.elapse(Seconds{5000});
    const Group impatient = rank.new_group({0, 1}, Seconds{5});
    for (int second = 0; second < 6 * rank.id(); ++second) rank.sleep(Seconds{1});
    impatient.barrier();
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::timeout);
}

TEST(Time, PollingLetsTheOthersRun) {
  const auto outcome = simulate(Backend::gloo, 2, [](Rank& rank) {
    if (rank.id() == 1) rank.sleep(Seconds{2});
    if (rank.id() == 1) rank.store().set("ready", "");
    while (!rank.store().contains("ready")) {
    }
    const Work work = rank.world().async().barrier();
    while (!work.is_completed()) {
    }
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::ok);
}

TEST(Time, AnAdaptersUseOfTheStoreDoesNotHidePolling) {
  const auto outcome = simulate(Backend::gloo, 2, [](Rank& rank) {
    const Work work = rank.world().async().barrier();
    int polls = 0;
    while (!work.is_completed() && ++polls < 100) rank.driver().store_add("hangfuzz/batch", 1);
    EXPECT_LT(polls, 100);
    work.wait();
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::ok);
}

TEST(Store, WaitingForAKeyThatNobodySetsIsAHang) {
  const auto outcome = simulate(Backend::nccl, 2, [](Rank& rank) {
    if (rank.id() == 1) rank.store().get("never");
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::hang);
  EXPECT_EQ(ops_of(finding_of(outcome).cause), "1 store_wait");
}

}  // namespace
}  // namespace hangfuzz::testing
