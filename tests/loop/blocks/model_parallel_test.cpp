#include "loop/blocks/helpers.hpp"

namespace hangfuzz::testing {
namespace {

TEST(DeviceMesh, NeighboursDifferInTheLastDimensionAndLaterGroupsStillMeet) {
  run_clean(12, [](Rank& rank) {
    const DeviceMesh mesh{rank, {{"pp", 2}, {"dp", DeviceMesh::rest}, {"tp", 2}}};
    for (const char* name : {"pp", "dp", "tp"}) mesh.group(name).barrier();
    const Group later = rank.new_group({0, 11});
    if (later.is_member()) later.barrier();
    if (rank.id() != 9) return;
    EXPECT_THAT(mesh.group("pp").members(), ElementsAre(3, 9));
    EXPECT_THAT(mesh.group("dp").members(), ElementsAre(7, 9, 11));
    EXPECT_THAT(mesh.group("tp").members(), ElementsAre(8, 9));
  });
}

TEST(DeviceMesh, ABadShapeOrNameIsNamed) {
  EXPECT_THAT(crash_of(6, [](Rank& rank) { DeviceMesh(rank, {{"dp", DeviceMesh::rest}, {"tp", 4}}); }),
              HasSubstr("6 ranks do not form a mesh of (dp=-1, tp=4)"));
  EXPECT_THAT(crash_of(2, [](Rank& rank) { DeviceMesh(rank, {{"data", 2}}).group("date").barrier(); }),
              HasSubstr("no dimension 'date'"));
}

TEST(Pipeline, EveryShapeFinishesWithoutBufferingAndRunsEachMicrobatchOnce) {
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    for (const Schedule schedule : {Schedule::gpipe, Schedule::one_f_one_b}) {
      for (int stages = 1; stages <= 5; ++stages) {
        for (int microbatches = stages; microbatches <= stages + 3; ++microbatches) {
          const auto body = [&](Rank& rank) {
            Model stage = small_model(rank);
            Pipeline pipeline{stage, {.schedule = schedule, .microbatches = microbatches}};
            for (int step = 0; step < 2; ++step) pipeline.step({.size = 8});
            EXPECT_EQ(first_gradient(stage), 2 * microbatches * stage.forward({}).item());
          };
          run_clean(stages, body, {{"nccl.unbuffered", no_rank, 0, true}}, backend);
        }
      }
    }
  }
}

TEST(Pipeline, AReplicatedStageReducesAllItsMicrobatches) {
  run_clean(4, [](Rank& rank) {
    const DeviceMesh mesh{rank, {{"pp", 2}, {"dp", 2}}};
    Model stage = small_model(rank);
    Ddp replicas{stage, {.group = mesh.group("dp")}};
    Pipeline{replicas, {.group = mesh.group("pp")}}.step({.sample = mesh.group("dp").rank()});
    EXPECT_EQ(first_gradient(stage),
              2 * (stage.forward({.sample = 0}).item() + stage.forward({.sample = 1}).item()));
  });
}

TEST(Pipeline, OneFOneBNeedsAMicrobatchPerStage) {
  EXPECT_THAT(crash_of(3,
                       [](Rank& rank) {
                         Model stage = small_model(rank);
                         Pipeline(stage, {.microbatches = 2});
                       }),
              HasSubstr("microbatches must be at least 3, not 2"));
}

TEST(Experts, AnyRoutingIsDeliveredAndReturned) {
  const auto body = [](Rank& rank) {
    const Splits splits = exchange_splits(rank, rank.world(), route_tokens(rank, {.size = 2}, 3));
    if (rank.id() == 1) {
      EXPECT_THAT(splits.input, ElementsAre(4, 2, 0));
    } else if (rank.id() == 2) {
      EXPECT_THAT(splits.output, ElementsAre(2, 0, 2));
    }
    Model model{rank, {Linear{3, 4}, ExpertParallel{4, rank.world()}}};
    model.forward({.size = 1 + rank.id()}).backward();
  };
  const sim::Outcome outcome =
      run_clean(3, body, {{"experts.idle", 1, 0, std::int64_t{2}}, {"experts.idle", 0, 1, std::int64_t{0}}});
  EXPECT_EQ(outcome.calls, 3 * (1 + 5));
}

TEST(Objects, ObjectsOfAnyLengthArriveWhole) {
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    const auto body = [](Rank& rank) {
      const std::vector<std::string> all{"", std::string{"a\0\xff", 3}, "longest"};
      const std::string& own = all[rank.id()];
      EXPECT_EQ(broadcast_object(rank, rank.world(), own, 1), all[1]);
      EXPECT_EQ(broadcast_object(rank, rank.world(), own, 0), "");
      EXPECT_EQ(all_gather_object(rank, rank.world(), own), all);
      EXPECT_EQ(gather_object(rank, rank.world(), own, 2), rank.id() == 2 ? all : std::vector<std::string>{});
      EXPECT_EQ(scatter_object(rank, rank.world(), all, 1), own);
    };
    run_clean(3, body, {}, backend);
  }
}

TEST(Checkpointer, LoadsWhatWasSavedAndFailsOnAllRanksOtherwise) {
  run_clean(3, [](Rank& rank) {
    const Checkpointer checkpointer{rank};
    checkpointer.save("step-1");
    checkpointer.load("step-1");
    EXPECT_THROW(checkpointer.load("step-2"), RankError);
  });
}

}  // namespace
}  // namespace hangfuzz::testing
