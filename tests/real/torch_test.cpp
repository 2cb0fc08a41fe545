// The LibTorch adapter, on simulated GPUs. test_real_commands.py takes it to real ranks.
#include "hangfuzz/loop/torch/torch.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <torch/optim/sgd.h>
#include <torch/utils.h>

#include <array>
#include <thread>

#include "hangfuzz/loop/blocks/grad_scaler.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "support/simulate.hpp"

namespace hangfuzz::testing {
namespace {

sim::Outcome simulate_torch(void (*body)(Rank&), std::vector<Choice> choices = {}) {
  return simulate(
      Backend::nccl, 2, [body](Rank& rank) { libtorch::detail::run(rank, body); }, std::move(choices));
}

// y = second * (first * x), with both weights 1 on rank 0.
struct Chain : torch::nn::Module {
  explicit Chain(const Rank& rank)
      : first(register_parameter("first", torch::full({1}, 1.0 + rank.id()))),
        second(register_parameter("second", torch::ones({1}))),
        frozen(register_parameter("frozen", torch::full({1}, 5.0 + rank.id()), false)) {}
  [[nodiscard]] torch::Tensor forward(const torch::Tensor& x) const { return second * (first * x); }

  torch::Tensor first;
  torch::Tensor second;
  torch::Tensor frozen;
};

torch::Tensor input_of(const Rank& rank) { return torch::full({1}, 2.0 + 2 * rank.id()); }

TEST(Torch, ATensorIsReducedInPlace) {
  EXPECT_FALSE(simulate_torch([](Rank& rank) {
                 const torch::Tensor tensor = torch::ones({2, 3}, torch::kBFloat16);
                 rank.world().all_reduce(libtorch::view(rank, tensor[1]));
                 EXPECT_EQ(tensor.sum().item<float>(), 9);
                 EXPECT_THROW(libtorch::view(rank, tensor.t()), RankError);
               }).finding);
}

TEST(Torch, EachRankHasItsOwnGradModeAndGenerator) {
  EXPECT_FALSE(simulate_torch([](Rank& rank) {
                 const torch::AutoGradMode mode{rank.id() == 0};
                 torch::manual_seed(rank.id());
                 const torch::Tensor expected = torch::rand({4});
                 torch::manual_seed(rank.id());
                 rank.world().barrier();
                 rank.world().barrier();
                 EXPECT_EQ(torch::GradMode::is_enabled(), rank.id() == 0);
                 EXPECT_TRUE(torch::rand({4}).equal(expected));
               }).finding);
}

TEST(Torch, DdpSynchronisesWeightsAndAveragesGradients) {
  EXPECT_FALSE(simulate_torch([](Rank& rank) {
                 const auto chain = std::make_shared<Chain>(rank);
                 libtorch::Ddp ddp{rank, chain};
                 EXPECT_EQ(chain->frozen.item<float>(), 5);
                 {
                   const auto local = ddp.no_sync();
                   ddp.forward(input_of(rank)).backward();
                   EXPECT_EQ(chain->second.grad().item<float>(), 2 + 2 * rank.id());
                 }
                 ddp.forward(input_of(rank)).backward();
                 EXPECT_EQ(chain->second.grad().item<float>(), 6);
               }).finding);
}

TEST(Torch, ABucketIsReducedBeforeBackwardEnds) {
  const Finding finding = finding_of(simulate_torch([](Rank& rank) {
    const auto chain = std::make_shared<Chain>(rank);
    libtorch::Ddp ddp{rank, chain, {.bucket_cap_mb = 0}};
    ddp.forward(input_of(rank)).backward();
    // Rank 1's barrier comes before the last gradient exists, so it meets the second bucket, not the first.
    if (rank.id() == 1) chain->first.register_hook([&](const torch::Tensor&) { rank.world().barrier(); });
    ddp.forward(input_of(rank)).backward();
  }));
  EXPECT_EQ(ops_of(finding.cause), "0 all_reduce, 1 barrier");
  EXPECT_EQ(finding.cause.at(0).call.sequence, 9);  // 4 to start, 1 bucket, 2 to rebuild, 1 bucket.
}

TEST(Torch, AParameterThatOneRankLeavesOutGetsTheOthersGradient) {
  EXPECT_FALSE(simulate_torch([](Rank& rank) {
                 const auto chain = std::make_shared<Chain>(rank);
                 libtorch::Ddp ddp{rank, chain, {.find_unused_parameters = true}};
                 for (int step = 0; step < 2; ++step) {
                   chain->zero_grad();
                   const torch::Tensor x = input_of(rank);
                   ddp.run([&] { return rank.id() == 0 ? chain->forward(x) : chain->first * x; }).backward();
                   EXPECT_EQ(chain->second.grad().item<float>(), 1);
                 }
               }).finding);
}

TEST(Torch, OneRanksOverflowMakesAllSkipTheStep) {
  const auto body = [](Rank& rank) {
    const auto chain = std::make_shared<Chain>(rank);
    libtorch::Ddp ddp{rank, chain};
    torch::optim::SGD sgd{chain->parameters(), 0.25};
    libtorch::Optimizer optimizer{rank, sgd};
    GradScaler scaler{rank};
    for (const bool steps : {false, true}) {
      sgd.zero_grad();
      scaler.scale(ddp.forward(input_of(rank))).backward();
      EXPECT_EQ(scaler.step(optimizer), steps);
      scaler.update();
    }
    EXPECT_EQ(chain->first.item<float>(), 0.25);
  };
  EXPECT_FALSE(simulate_torch(body, {{"amp.overflow", 1, 0, true}}).finding);
}

TEST(Torch, AHostThatMustRunAheadIsInconclusive) {
  const auto outcome = simulate_torch([](Rank& rank) {
    rank.world().barrier();
    if (rank.id() == 1) rank.store().get("rank 0 went on");
    rank.world().all_reduce(libtorch::view(rank, torch::ones({2})));
    rank.store().set("rank 0 went on", "");
  });
  EXPECT_EQ(verdict_of(outcome), Verdict::inconclusive);
}

TEST(Torch, ItemWaitsForTheStreamAtItsOwnLine) {
  static constexpr std::uint32_t line = Site{}.line + 6;
  const Finding finding = finding_of(simulate_torch([](Rank& rank) {
    const torch::Tensor value = torch::ones({1});
    rank.world().barrier();
    if (rank.id() == 1) rank.store().get("rank 0 has read it");
    rank.world().all_reduce(libtorch::view(rank, value));
    rank.store().set("rank 0 has read it", std::to_string(value.item<float>()));
  }));
  EXPECT_EQ(ops_of(finding.stuck), "0 read, 1 store_wait");
  EXPECT_EQ(finding.stuck.at(0).call.site.line, line);
}

TEST(Torch, AnOperatorMayNotUseATensorThatACallStillHas) {
  using Use = void (*)(const torch::Tensor&);
  const auto verdict = [](Use given) {
    static Use use;
    use = given;
    return verdict_of(simulate_torch([](Rank& rank) {
      const torch::Tensor whole = torch::ones({2, 2});
      const Work work = rank.world().async().all_reduce(libtorch::view(rank, whole[0]));
      use(whole);
      work.wait();
      whole.sum();
    }));
  };
  EXPECT_EQ(verdict([](const torch::Tensor& whole) { whole.sum(); }), Verdict::crash);
  EXPECT_EQ(verdict([](const torch::Tensor& whole) { whole.clone(); }), Verdict::crash);
  EXPECT_EQ(verdict([](const torch::Tensor& whole) { whole[0].zero_(); }), Verdict::crash);
  EXPECT_EQ(verdict([](const torch::Tensor& whole) { whole[0][1].item<float>(); }), Verdict::crash);
  EXPECT_EQ(verdict([](const torch::Tensor& whole) {
              torch::zeros_like(whole).type_as(whole).view_as(whole);
              whole.new_ones({2});
              whole.t().detach();
              whole.reshape({4}).contiguous().to(torch::kFloat);
              whole[1].zero_();
            }),
            Verdict::ok);
}

// What each rank's passes gave: two of training, each followed by an evaluation.
std::array<std::vector<float>, 2> outputs_with(std::vector<Choice> choices, bool same_data = false) {
  static std::array<std::vector<float>, 2> outputs;
  static bool shares_data;
  outputs = {};
  shares_data = same_data;
  const auto body = [](Rank& rank) {
    const Chain chain{rank};
    const torch::Tensor input = torch::full({1}, shares_data ? 2.0 : 2.0 + rank.id());
    for (const bool trains : {true, false, true, false}) {
      const torch::AutoGradMode mode{trains};
      try {
        const torch::Tensor output = chain.forward(input);
        outputs.at(rank.id()).push_back(output.item<float>());
        if (trains) output.backward();
      } catch (const c10::OutOfMemoryError&) {
        outputs.at(rank.id()).push_back(0);
      }
      const torch::NoGradGuard no_grad;
      EXPECT_EQ((chain.first + input).item<float>(), 1 + rank.id() + input.item<float>());
    }
  };
  EXPECT_FALSE(simulate_torch(body, std::move(choices)).finding);
  return outputs;
}

TEST(Torch, EachVariationChangesOnlyItsOwnPasses) {
  using ::testing::_;
  using ::testing::ElementsAre;
  const auto far_off = ::testing::Not(::testing::NanSensitiveFloatNear(6, 6));
  EXPECT_THAT(outputs_with({}), ElementsAre(ElementsAre(2, 2, 2, 2), ElementsAre(6, 6, 6, 6)));
  EXPECT_THAT(outputs_with({{"loss.nan", 1, 1, true}}),
              ElementsAre(ElementsAre(2, 2, 2, 2), ElementsAre(6, 6, ::testing::IsNan(), 6)));
  EXPECT_THAT(outputs_with({{"loss.spike", 1, 0, true}}), ElementsAre(_, ElementsAre(far_off, 6, 6, 6)));
  EXPECT_THAT(outputs_with({{"eval.worse", 1, 0, true}}),
              ElementsAre(_, ElementsAre(6, far_off, 6, far_off)));
  EXPECT_THAT(outputs_with({{"forward.oom", 1, 1, true}}), ElementsAre(_, ElementsAre(6, 0, 6, 6)));
}

TEST(Torch, RanksWithTheSameDataAreVariedAlike) {
  EXPECT_EQ(outputs_with({{"loss.nan", 1, 0, true}}, true), outputs_with({}, true));
  for (const auto& outputs : outputs_with({{"loss.nan", 0, 0, true}}, true))
    EXPECT_TRUE(std::isnan(outputs[0]));
}

TEST(Torch, ARanksThreadMayMakeACall) {
  const auto body = [](Rank& rank) {
    if (!rank.vary("skips", false)) std::thread{[&] { rank.world().barrier(); }}.join();
  };
  EXPECT_EQ(verdict_of(simulate_torch(body)), Verdict::ok);
  EXPECT_EQ(verdict_of(simulate_torch(body, {{"skips", 1, 0, true}})), Verdict::hang);
}

TEST(Torch, APlainLoopIsToldOfTheRightMacro) {
  EXPECT_THROW(simulate(Backend::nccl, 1, [](Rank& rank) { libtorch::device(rank); }), BadInput);
}

}  // namespace
}  // namespace hangfuzz::testing
