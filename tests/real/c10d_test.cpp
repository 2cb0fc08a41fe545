// c10d's ProcessGroup and Store, on simulated ranks.
#include "hangfuzz/loop/torch/c10d.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/simulate.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::ElementsAre;
using Tensors = std::vector<at::Tensor>;

sim::Outcome simulate_c10d(void (*body)(Rank&), Backend backend = Backend::nccl, int ranks = 2) {
  return simulate(backend, ranks, [body](Rank& rank) { libtorch::detail::run(rank, body); });
}

Tensors scalars(std::initializer_list<int> values) {
  Tensors tensors;
  for (const int value : values) tensors.push_back(at::full({1}, value, at::kFloat));
  return tensors;
}

std::vector<float> values_of(const Tensors& tensors) {
  const at::Tensor all = at::cat(tensors);
  return {all.data_ptr<float>(), all.data_ptr<float>() + all.numel()};
}

// Ranks 1 and 2 are members 0 and 1.
void each_call_in_a_subgroup(Rank& rank) {
  const auto group = libtorch::process_group(rank, rank.new_group({1, 2}));
  ASSERT_EQ(group.defined(), rank.id() != 0);
  if (!group) return;
  const int me = group->getRank();
  Tensors one = scalars({me + 1});
  Tensors two = scalars({me + 1, me + 10});
  std::vector<Tensors> list{scalars({0, 0})};
  std::vector<Tensors> none;

  group->allgather(list, one)->wait();
  EXPECT_THAT(values_of(list[0]), ElementsAre(1, 2));
  group->allreduce_coalesced(two)->wait();
  EXPECT_THAT(values_of(two), ElementsAre(3, 21));
  group->reduce_scatter(one, list)->wait();
  EXPECT_THAT(values_of(one), ElementsAre(2 + 2 * me));
  group->gather(me == 1 ? list : none, one, {.rootRank = 1})->wait();
  EXPECT_THAT(values_of(list[0]), ElementsAre(1 + me, 2 + 2 * me));
  group->scatter(one, me == 0 ? list : none, {.rootRank = 0})->wait();
  EXPECT_THAT(values_of(one), ElementsAre(1 + me));
  group->alltoall(two, list[0])->wait();
  EXPECT_THAT(values_of(two), ElementsAre(1 + me, 2 + 2 * me));
  group->reduce(one, {.reduceOp = c10d::ReduceOp::MAX, .rootRank = 0, .asyncOp = false});
  EXPECT_THAT(values_of(one), ElementsAre(2));

  // Member 0 keeps no row, and gives its one to member 1.
  at::Tensor given = at::full({1, 2}, me + 5, at::kFloat);
  at::Tensor taken = at::zeros({2 * me, 2});
  std::vector<std::int64_t> gives{0, 1};
  std::vector<std::int64_t> takes{me, me};
  group->all_to_all_single(taken, given, takes, gives)->wait();
  EXPECT_EQ(taken.sum().item<float>(), 22 * me);

  Tensors mine = scalars({me + 7});
  group->startCoalescing(c10::kCPU);
  group->send(mine, 1 - me, 0);
  group->recv(one, 1 - me, 0);
  group->endCoalescing(c10::kCPU)->wait();
  EXPECT_THAT(values_of(one), ElementsAre(8 - me));
  EXPECT_THAT(values_of(group->broadcast(one, {.rootRank = 1})->getFuture()->value().toTensorVector()),
              ElementsAre(7));
  (me == 0 ? group->send(mine, 1, 0) : group->recv(mine, 0, 0))->wait();
  EXPECT_THAT(values_of(mine), ElementsAre(7));
  group->barrier()->wait();
}

TEST(C10d, EachCallGivesItsValues) {
  for (const Backend backend : {Backend::nccl, Backend::gloo})
    EXPECT_EQ(verdict_of(simulate_c10d(each_call_in_a_subgroup, backend, 3)), Verdict::ok);
}

TEST(C10d, AStoreWaitsNoLongerThanItIsTold) {
  const auto body = [](Rank& rank) {
    const auto store = libtorch::store(rank);
    EXPECT_THROW(store->wait({"never"}, std::chrono::seconds{5}), c10::DistStoreError);
    EXPECT_NEAR(rank.now().count(), 5, 0.1);
    if (store->add("arrived", 1) == 2) store->set("all", std::string{"here"});
    store->wait({"all"}, std::chrono::seconds{5});
    EXPECT_EQ(store->get_to_str("all"), "here");
  };
  EXPECT_EQ(verdict_of(simulate_c10d(body)), Verdict::ok);
}

TEST(C10d, WhatItLacksIsInconclusiveAtTheUsersLine) {
  static constexpr std::uint32_t line = Site{}.line + 3;
  const Finding finding = finding_of(simulate_c10d([](Rank& rank) {
    Tensors one = scalars({0});
    libtorch::process_group(rank)->recvAnysource(one, 0);
  }));
  EXPECT_EQ(finding.kind, Verdict::inconclusive);
  EXPECT_EQ(finding.cause.at(0).call.site.line, line);
}

}  // namespace
}  // namespace hangfuzz::testing
