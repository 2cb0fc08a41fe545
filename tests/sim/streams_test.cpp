// A loop's own streams, events and kernels, and uses of memory that nothing orders.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "support/simulate.hpp"

namespace hangfuzz::testing {
namespace {

using Misuse = std::function<void(Rank&, const Buffer& output, const Buffer& input)>;

// "ok", or the summary, for a use between an asynchronous all_gather and its wait, or after the wait.
std::string verdict_on(const Misuse& use, bool waits_first, Backend backend) {
  const auto outcome = simulate(backend, 2, [&](Rank& rank) {
    const Buffer output = rank.zeros(2);
    const Buffer input = rank.zeros(1);
    const Work work = rank.world().async().all_gather(output, input);
    if (waits_first) work.wait();
    use(rank, output, input);
    work.wait();
  });
  return outcome.finding ? outcome.finding->summary : "ok";
}

TEST(UnorderedUses, EachKindIsAFindingUntilTheCallIsWaitedFor) {
  const std::vector<Misuse> uses{
      [](Rank&, const Buffer& output, const Buffer&) { std::ignore = output.slice(1, 1).item(); },
      [](Rank&, const Buffer&, const Buffer& input) { input.fill(1); },
      [](Rank&, const Buffer&, const Buffer& input) { input.scale(2); },
      [](Rank& rank, const Buffer& output, const Buffer&) { rank.zeros(2).copy_from(output); },
      [](Rank& rank, const Buffer& output, const Buffer&) { rank.launch({.reads = {output}}, [](void*) {}); },
      [](Rank& rank, const Buffer& output, const Buffer&) { rank.new_group({0, 1}).all_reduce(output); }};
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    for (const Misuse& use : uses) {
      EXPECT_THAT(verdict_on(use, false, backend), ::testing::HasSubstr("memory that the all_gather at"));
      EXPECT_EQ(verdict_on(use, true, backend), "ok");
    }
  }
}

TEST(UnorderedUses, WhatCannotClashIsNone) {
  const std::vector<Misuse> uses{
      [](Rank&, const Buffer&, const Buffer& input) { std::ignore = input.item(); },
      [](Rank& rank, const Buffer& output, const Buffer&) { rank.world().all_reduce(output); },
      [](Rank& rank, const Buffer& output, const Buffer&) {
        rank.synchronize();
        output.fill(1);
      },
      [](Rank& rank, const Buffer&, const Buffer&) {
        const Buffer halves = rank.zeros(2);
        const Work first = rank.world().async().broadcast(halves.slice(0, 1), 0);
        halves.slice(1, 1).fill(1);
        if (rank.id() == 0) std::ignore = halves.read();
        while (!first.is_completed()) {
        }
        halves.fill(2);
      }};
  for (const Misuse& use : uses) EXPECT_EQ(verdict_on(use, false, Backend::nccl), "ok");
}

// A kernel on a side stream makes the value, the default stream reduces it, and the side stream doubles it.
sim::Outcome with_events(bool before_call, bool after_call) {
  return simulate(Backend::nccl, 2, [=](Rank& rank) {
    std::array<float, 1> memory{};
    const Buffer value = rank.view(memory.data(), 1, DType::f32, rank.current_device(), nullptr);
    const GpuStream usual{rank.current_device()};
    const GpuStream side = rank.new_stream();
    rank.world().barrier();
    rank.set_stream(side);
    const Work too_early = rank.record_event();
    rank.launch({.writes = {value}}, [&](void*) { memory[0] = 1.0F + static_cast<float>(rank.id()); });
    const Work made = rank.record_event();
    rank.set_stream(usual);
    (before_call ? made : too_early).wait();
    rank.world().all_reduce(value);
    const Work reduced = rank.record_event();
    rank.set_stream(side);
    if (after_call) reduced.wait();
    rank.launch({.writes = {value}}, [&](void*) { memory[0] *= 2; });
    EXPECT_EQ(value.item(), 6);
  });
}

TEST(OwnStreams, EventsOrderKernelsAgainstCalls) {
  EXPECT_EQ(verdict_of(with_events(true, true)), Verdict::ok);
  EXPECT_THAT(finding_of(with_events(false, true)).summary, ::testing::HasSubstr("work on another stream"));
  EXPECT_THAT(finding_of(with_events(true, false)).summary, ::testing::HasSubstr("the all_reduce at"));
}

TEST(OwnStreams, AKernelThatTheHostMustRunAheadOfIsInconclusive) {
  const auto outcome = simulate(Backend::nccl, 2, [](Rank& rank) {
    rank.world().barrier();
    if (rank.id() == 1) rank.store().get("rank 0 went on");
    rank.world().all_reduce(rank.zeros(1));
    rank.launch({}, [](void*) {});
    rank.store().set("rank 0 went on", "");
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::inconclusive);
}

TEST(Batch, ARankSendsToItself) {
  const auto body = [](Rank& rank) {
    const Buffer got = rank.zeros(3);
    std::vector<P2POp> transfers;
    for (int peer = 0; peer < 3; ++peer) {
      transfers.push_back(P2POp::send(rank.buffer({1.0 + rank.id()}), peer));
      transfers.push_back(P2POp::recv(got.slice(peer, 1), peer));
    }
    rank.world().batch(transfers);
    EXPECT_THAT(got.read(), ::testing::ElementsAre(1, 2, 3));
  };
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 3, body)), Verdict::ok);
  EXPECT_EQ(verdict_of(simulate(Backend::gloo, 3, body)), Verdict::ok);
  const auto half = [](Rank& rank) { rank.world().batch({P2POp::send(rank.zeros(1), rank.id())}); };
  EXPECT_THAT(finding_of(simulate(Backend::gloo, 1, half)).summary, ::testing::HasSubstr("its other half"));
}

}  // namespace
}  // namespace hangfuzz::testing
