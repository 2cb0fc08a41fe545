// Where NCCL holds a host that would otherwise run on: to connect, and because a variable says so.
#include <gtest/gtest.h>

#include "support/simulate.hpp"

namespace hangfuzz::testing::first_use {
namespace {

using Step = std::function<void(Rank&)>;

void all_reduce(Rank& rank) { rank.world().all_reduce(rank.zeros(1)); }
void broadcast(Rank& rank) { rank.world().broadcast(rank.zeros(1), 0); }
void all_to_all(Rank& rank) {
  rank.world().all_to_all(rank.zeros(rank.world_size()), rank.zeros(rank.world_size()));
}
void gather_at_1(Rank& rank) { rank.world().gather(rank.zeros(rank.world_size()), rank.zeros(1), 1); }
void scatter_from_1(Rank& rank) { rank.world().scatter(rank.zeros(1), rank.zeros(rank.world_size()), 1); }

Step send_from(int sender) {
  return [=](Rank& rank) {
    if (rank.id() == sender) rank.world().send(rank.zeros(1), 1 - sender);
    if (rank.id() == 1 - sender) rank.world().recv(rank.zeros(1), sender);
  };
}

// The `late` rank makes its call only when rank 0's host has come past its own.
sim::Outcome with_one_late(const Step& before, const Step& call, const Environment& environment = {},
                           const std::vector<Choice>& choices = {}, int ranks = 2) {
  const Body body = [&](Rank& rank) {
    before(rank);
    if (rank.id() == ranks - 1) rank.store().get("past");
    call(rank);
    if (rank.id() == 0) rank.store().set("past", "");
    rank.synchronize();
  };
  sim::Simulator simulator{Loop{.name = "test", .body = body}, Job{.environment = environment}};
  return simulator.run({.world_size = ranks, .choices = choices}, {.window = 16});
}

TEST(FirstUse, TheFirstCollectiveHoldsTheHostThoughTheCommunicatorExists) {
  const Finding finding = finding_of(with_one_late(all_to_all, all_reduce));
  EXPECT_EQ(ops_of(finding.stuck), "0 all_reduce, 1 store_wait");
  EXPECT_TRUE(finding.cause.at(0).connecting);
  EXPECT_EQ(verdict_of(with_one_late(all_reduce, all_reduce)), Verdict::ok);
}

TEST(FirstUse, ALaterCollectiveHoldsItOnlyWithANewAlgorithm) {
  const std::vector<Choice> new_algorithm{{.point = "nccl.new_algorithm", .value = true}};
  EXPECT_EQ(verdict_of(with_one_late(broadcast, all_reduce)), Verdict::ok);
  EXPECT_EQ(verdict_of(with_one_late(broadcast, all_reduce, {}, new_algorithm)), Verdict::hang);
  EXPECT_EQ(verdict_of(with_one_late(broadcast, broadcast, {}, new_algorithm)), Verdict::ok);
}

TEST(FirstUse, EachDirectionConnectsOnItsOwn) {
  EXPECT_EQ(verdict_of(with_one_late(send_from(1), send_from(0))), Verdict::hang);
  EXPECT_EQ(verdict_of(with_one_late(send_from(0), send_from(0))), Verdict::ok);
}

TEST(FirstUse, GatherScatterAndAllToAllAreSendsAndRecvs) {
  EXPECT_EQ(verdict_of(with_one_late(all_reduce, gather_at_1)), Verdict::hang);
  EXPECT_EQ(verdict_of(with_one_late(scatter_from_1, gather_at_1)), Verdict::hang);
  EXPECT_EQ(verdict_of(with_one_late(all_to_all, gather_at_1)), Verdict::ok);
  EXPECT_EQ(verdict_of(with_one_late(all_reduce, gather_at_1, {}, {}, 3)), Verdict::ok)
      << "it needs only the root";
  const Step both = [](Rank& rank) { gather_at_1(rank), scatter_from_1(rank); };
  EXPECT_EQ(verdict_of(with_one_late(both, all_to_all)), Verdict::ok);
  EXPECT_EQ(verdict_of(with_one_late(both, all_to_all, {}, {}, 3)), Verdict::hang);
}

TEST(Variables, RingsCanConnectAtCreationButTransfersCannot) {
  const Environment eager{{"NCCL_RUNTIME_CONNECT", "0"}};
  EXPECT_EQ(verdict_of(with_one_late(all_to_all, all_reduce, eager)), Verdict::ok);
  EXPECT_EQ(verdict_of(with_one_late(all_to_all, all_reduce, {{"NCCL_CUMEM_ENABLE", "0"}})), Verdict::ok);
  EXPECT_EQ(verdict_of(with_one_late(all_reduce, all_to_all, eager)), Verdict::hang);
}

TEST(Variables, ABlockingLaunchHoldsTheHost) {
  EXPECT_EQ(verdict_of(with_one_late(all_reduce, all_reduce, {{"CUDA_LAUNCH_BLOCKING", "1"}})),
            Verdict::hang);
  EXPECT_EQ(verdict_of(with_one_late(all_reduce, all_reduce, {{"CUDA_LAUNCH_BLOCKING", "0"}})), Verdict::ok);
}

// Rank 0 launches `queued` calls on one group, then one on another, which rank 1 needs first.
Verdict overtaking(int queued, const Environment& environment) {
  const Body body = [&](Rank& rank) {
    const Group other = rank.new_group({0, 1});
    for (const Group& group : {rank.world(), other}) group.all_reduce(rank.zeros(1));
    if (rank.id() == 1) other.async().all_reduce(rank.zeros(1)).synchronize();
    for (int made = 0; made < queued; ++made)
      static_cast<void>(rank.world().async().all_reduce(rank.zeros(1)));
    if (rank.id() == 0) other.async().all_reduce(rank.zeros(1)).synchronize();
    rank.synchronize();
  };
  return verdict_of(sim::Simulator{Loop{.name = "test", .body = body}, Job{.environment = environment}}.run(
      {.world_size = 2}));
}

TEST(Variables, KernelsThatStartInOrderMayOverlapButCannotPassOneThatWaits) {
  EXPECT_EQ(overtaking(2, {}), Verdict::ok);
  for (const char* name : {"CUDA_DEVICE_MAX_CONNECTIONS", "NCCL_LAUNCH_ORDER_IMPLICIT"}) {
    EXPECT_EQ(overtaking(1, {{name, "1"}}), Verdict::ok) << name;
    EXPECT_EQ(overtaking(2, {{name, "1"}}), Verdict::hang) << name;
  }
  EXPECT_EQ(overtaking(2, {{"CUDA_DEVICE_MAX_CONNECTIONS", "8"}}), Verdict::ok);
}

TEST(Nccl, AFirstBarrierUsesTheLocalRanksGpu) {
  detail::GroupInfo world{0, {.members = {0, 1, 2, 3}}};
  Call call{.op = Op::barrier};
  detail::Membership{world, 3}.number(call, false, 0);
  EXPECT_EQ(call.device, 0);
}

}  // namespace
}  // namespace hangfuzz::testing::first_use
