#include "hangfuzz/trace/origins.hpp"
#include "loop/blocks/helpers.hpp"

namespace hangfuzz::testing {
namespace {

double loss_on(Model& model, int rank) { return model.forward({.sample = rank}, no_grad).item(); }

TEST(Ddp, AveragesTheGradientsBeforeAndAfterTheRebuild) {
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    const auto body = [](Rank& rank) {
      Model network = small_model(rank);
      Ddp model{network, {.bucket_cap_mb = 1e-5}};
      const Sgd optimizer{network};
      ASSERT_NE(loss_on(network, 0), loss_on(network, 1));
      for (int step = 0; step < 3; ++step) {
        optimizer.zero_grad();
        model.forward(own_batch(rank)).backward();
        EXPECT_EQ(first_gradient(network), (loss_on(network, 0) + loss_on(network, 1)) / 2);
      }
    };
    run_clean(2, body, {}, backend);
  }
}

TEST(Ddp, CopiesRankZerosWeightsAndBuffers) {
  run_clean(2, [](Rank& rank) {
    Model network{rank, {Linear{3, 4}, BatchNorm{4}}};
    network.parameters().front().value.assign(5 + rank.id());
    Ddp model{network};
    EXPECT_EQ(first_weight(network), 5);
    network.buffers().back().assign(7 + rank.id());
    model.forward({});
    EXPECT_EQ(network.buffers().back().item(), 7);
  });
}

TEST(Ddp, AStepWithoutSyncIsADivergence) {
  const auto body = [](Rank& rank) {
    Model network = small_model(rank);
    Ddp model{network};
    const Ddp::NoSync never = model.no_sync();
    model.forward(own_batch(rank)).backward();
    Sgd{network}.step();
  };
  EXPECT_EQ(verdict_of(simulate(Backend::nccl, 2, body)), Verdict::divergence);
}

TEST(Ddp, TwoModelsWithTheSameNamesAreNotComparedWithEachOther) {
  run_clean(2, [](Rank& rank) {
    Model generator = small_model(rank);
    Model critic = small_model(rank);
    const Ddp untrained{generator};
    Ddp{critic}.forward(own_batch(rank)).backward();
    Sgd{critic}.step();
  });
}

TEST(Ddp, AStepDoesNotHoldTheHostUnderNccl) {
  run_clean(2, [](Rank& rank) {
    Model network{rank, {Linear{3, 4}, BatchNorm{4}}};
    Ddp model{network};
    Sgd optimizer{network};
    for (int step = 0; step < 3; ++step) {
      if (step == 2 && rank.id() == 1) rank.store().get("rank 0 is through");
      optimizer.zero_grad();
      model.forward(own_batch(rank)).backward();
      optimizer.step();
    }
    rank.store().set("rank 0 is through", "");
  });
}

TEST(Ddp, ItsCallsCarryTheCallersLineAndSayWhyTheyAreMade) {
  Site backward = Site::unknown();
  const Finding finding = finding_of(simulate(Backend::nccl, 2, [&](Rank& rank) {
    Model network = small_model(rank);
    Ddp model{network};
    Loss loss = model.forward({});
    if (rank.id() == 0) backward = Site{}, loss.backward();
    rank.world().barrier();
  }));
  EXPECT_EQ(to_string(finding.cause.at(0).call.site), to_string(backward));
  EXPECT_STREQ(finding.cause.at(0).call.site.origin, origin::ddp_gradients);
}

TEST(Ddp, UnequalModelsAreRefused) {
  EXPECT_THAT(crash_of(2,
                       [](Rank& rank) {
                         Model network{rank, {Linear{3, 4 + rank.id()}}};
                         const Ddp model{network};
                       }),
              HasSubstr("differ in shape from rank 0"));
  EXPECT_THAT(crash_of(2,
                       [](Rank& rank) {
                         Model network = rank.id() == 0 ? small_model(rank) : Model{rank, {Linear{3, 4}}};
                         const Ddp model{network};
                       }),
              HasSubstr("parameters, but rank"));
}

TEST(Ddp, AnUnusedParameterGetsTheOthersGradientOrStopsTheNextForward) {
  const auto skipping_on_rank_1 = [](bool find_unused) {
    return [find_unused](Rank& rank) {
      Model network = small_model(rank);
      Ddp model{network, {.find_unused_parameters = find_unused}};
      model.forward({}, {.skip = std::vector<std::size_t>(rank.id(), 0)}).backward();
      model.forward({});
      EXPECT_EQ(first_gradient(network), loss_on(network, 0) / 2);
    };
  };
  run_clean(2, skipping_on_rank_1(true));
  EXPECT_THAT(crash_of(2, skipping_on_rank_1(false)), HasSubstr("gave parameter 0 no gradient"));
}

TEST(Ddp, TakesTheTensorsOfAnyNetwork) {
  run_clean(2, [](Rank& rank) {
    const std::vector<Parameter> parameters{{"half", rank.zeros(2, DType::f16), rank.zeros(2, DType::f16)},
                                            {"huge", rank.shape_only(9), rank.shape_only(9)},
                                            {"float", rank.zeros(1), rank.zeros(1)}};
    Ddp model{rank, parameters, {}};
    for (int step = 0; step < 2; ++step) {
      model.before_forward(Grad::enabled);
      model.after_forward(Grad::enabled);
      for (std::size_t index = 0; index < parameters.size(); ++index) {
        parameters[index].gradient.assign(rank.id());
        model.gradient_ready(index, parameters[index].gradient);
      }
      model.after_backward();
      EXPECT_THAT(parameters[0].gradient.read(), ElementsAre(0.5, 0.5));
      EXPECT_EQ(parameters[2].gradient.item(), 0.5);
    }
  });
}

TEST(Ddp, SeventyBillionParametersCostNothingWhenShapeOnly) {
  run_clean(64, [](Rank& rank) {
    Model network{
        rank, {Linear{100'000, 700'000}, SyncBatchNorm{8}}, {.dtype = DType::bf16, .shape_only = true}};
    Ddp model{network};
    for (int step = 0; step < 2; ++step) model.forward(own_batch(rank)).backward();
    Sgd{network}.step();
  });
}

TEST(GradScaler, AnOverflowOnOneRankMakesAllSkipOnlyIfItIsReducedFirst) {
  const auto body = [](Rank& rank) {
    Model alone = small_model(rank);
    Model sharded = small_model(rank);
    Model network = small_model(rank);
    Ddp model{network};
    const auto steps = [&](auto& through, Model& inner, const GradScalerOptions& options) {
      Sgd optimizer{inner};
      GradScaler scaler{rank, options};
      scaler.scale(through.forward({})).backward();
      const bool stepped = scaler.step(optimizer);
      scaler.update();
      EXPECT_EQ(scaler.current_scale(), stepped ? 65536 : 32768);
      EXPECT_EQ(first_weight(inner), stepped ? -0.125 * loss_on(inner, 0) : 0);
      return stepped;
    };
    EXPECT_EQ(steps(alone, alone, {}), rank.id() == 0);
    EXPECT_FALSE(steps(model, network, {}));
    EXPECT_FALSE(steps(sharded, sharded, {.sharded_over = rank.world()}));
  };
  run_clean(2, body,
            {{"amp.overflow", 1, 0, true}, {"amp.overflow", 1, 1, true}, {"amp.overflow", 1, 2, true}});
}

TEST(GradScaler, GrowsAfterItsInterval) {
  run_clean(1, [](Rank& rank) {
    GradScaler scaler{rank, {.init_scale = 4, .growth_interval = 2}};
    for (const double expected : {4, 8, 8, 16}) {
      scaler.update();
      EXPECT_EQ(scaler.current_scale(), expected);
    }
  });
}

TEST(Join, AnyLengthsEndWithEqualReplicas) {
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    for (int lengths = 0; lengths < 4 * 4 * 4; ++lengths) {
      const auto body = [&](Rank& rank) {
        Model network{rank, {Linear{3, 4}, BatchNorm{4}}};
        Ddp model{network, {.find_unused_parameters = lengths % 3 == 0}};
        ZeroOptimizer optimizer{network};
        Join join{{&model, &optimizer}};
        for (int left = (lengths >> (2 * rank.id())) % 4; left > 0; --left) {
          optimizer.zero_grad();
          model.forward(own_batch(rank)).backward();
          optimizer.step();
        }
        join.finish();
        EXPECT_EQ(first_weight(network) != 0, lengths % 4 != 0) << "rank 0 owns it, and steps only with data";
      };
      run_clean(3, body, {}, backend);
    }
  }
}

TEST(Join, CanThrowOnAllRanksInstead) {
  int thrown = 0;
  run_clean(3, [&](Rank& rank) {
    Model network = small_model(rank);
    Ddp model{network};
    try {
      Join join{{&model}, Join::OnEarlyEnd::throw_on_all};
      for (int step = 0; step <= rank.id(); ++step) model.forward({}).backward();
      join.finish();
    } catch (const RankError&) {
      ++thrown;
    }
  });
  EXPECT_EQ(thrown, 3);
}

TEST(Zero, StepsAsPlainDescentDoesEvenWithMoreRanksThanParameters) {
  run_clean(6, [](Rank& rank) {
    Model network = small_model(rank);
    ZeroOptimizer optimizer{network};
    network.forward({}).backward();
    optimizer.step();
    optimizer.consolidate_state_dict(1);
    for (const Parameter& parameter : network.parameters()) {
      EXPECT_EQ(parameter.value.read().back(), -0.125 * loss_on(network, 0));
    }
  });
}

}  // namespace
}  // namespace hangfuzz::testing
