#include <cmath>

#include "loop/blocks/helpers.hpp"

namespace hangfuzz::testing {
namespace {

std::vector<std::int64_t> batch_sizes(const Loader& loader) {
  std::vector<std::int64_t> sizes;
  for (const Batch batch : loader) {
    EXPECT_EQ(batch.index, std::ssize(sizes));
    EXPECT_EQ(batch.last, batch.index + 1 == loader.size());
    sizes.push_back(batch.size);
  }
  return sizes;
}

TEST(Data, ASamplerPadsOrDropsWhereShardsByHandDiffer) {
  run_clean(3, [](Rank& rank) {
    const Dataset dataset{rank, "train", 10};
    EXPECT_EQ(DistributedSampler(dataset, rank.world()).count, 4);
    EXPECT_EQ(DistributedSampler(dataset, rank.world(), Remainder::drop).count, 3);
    EXPECT_EQ(dataset.shard(rank.id(), 3).count, rank.id() == 0 ? 4 : 3);
    EXPECT_EQ(dataset.subset(1).shard(rank.id(), 3).count, rank.id() == 0 ? 1 : 0);
  });
}

TEST(Data, ALoaderKeepsOrDropsItsShortBatchAndCanBeReloaded) {
  Loader loader{{.count = 10}, 4};
  EXPECT_THAT(batch_sizes(loader), ElementsAre(4, 4, 2));
  EXPECT_THAT(batch_sizes(Loader{{.count = 10}, 4, Remainder::drop}), ElementsAre(4, 4));
  loader.reload({.count = 3});
  EXPECT_THAT(batch_sizes(loader), ElementsAre(3));
}

TEST(Data, ADataSetChangesSizeOnAllRanksWhateverElseOneOfThemHas) {
  const auto body = [](Rank& rank) {
    if (rank.id() == 0) {
      EXPECT_EQ(Dataset(rank, "extra", 8).size(), 8);
    }
    EXPECT_EQ(Dataset(rank, "train", 8).size(), 9);
  };
  const sim::Outcome outcome = run_clean(2, body, {{"data.size:train", no_rank, 0, std::int64_t{9}}});
  EXPECT_EQ(outcome.applied.at(0).story, "the data set 'train' has 9 samples instead of 8");
}

TEST(Data, AStreamEndsEarlyOnAllThatShareItAndIsNeverLengthened) {
  const auto body = [](Rank& rank) {
    const DeviceMesh mesh{rank, {{"dp", 2}, {"tp", 2}}};
    const Stream stream{rank, "train", 5, mesh.group("tp")};
    EXPECT_EQ(stream.open().size(), rank.id() < 2 ? 5 : 3);
  };
  run_clean(4, body,
            {{"stream.length:train", 0, 0, std::int64_t{9}}, {"stream.length:train", 2, 0, std::int64_t{3}}});
}

TEST(Data, SenselessSizesAreNamed) {
  EXPECT_THAT(crash_of(1, [](Rank&) { Loader({.count = 4}, 0); }),
              HasSubstr("the batch size must be at least 1"));
  EXPECT_THAT(crash_of(1, [](Rank& rank) { Dataset(rank, "train", -3); }), HasSubstr("at least 1, not -3"));
  EXPECT_THAT(
      crash_of(2, [](Rank& rank) { DistributedSampler(Dataset(rank, "train", 4), rank.new_group({0})); }),
      HasSubstr("DistributedSampler: this rank is not a member"));
}

TEST(Evaluation, WhenAndHowLongAreSharedButTheResultAndTheDurationAreLocal) {
  const auto body = [](Rank& rank) {
    const Evaluation evaluation{rank, "test", 4, Seconds{100}};
    EXPECT_TRUE(evaluation.due(false));
    EXPECT_EQ(evaluation.batches().size(), 5);
    EXPECT_NEAR(rank.now().count(), rank.id() == 1 ? 110 : 100, 0.01);
    EXPECT_EQ(evaluation.local_result(1), rank.id() == 1 ? 2 : 1);
  };
  run_clean(2, body,
            {{"eval.due:test", no_rank, 0, true},
             {"eval.batches:test", no_rank, 0, std::int64_t{5}},
             {"eval.duration:test", 1, 0, 1e6},
             {"eval.result:test", 1, 0, 1e6}});
}

TEST(Evaluation, AMetricAveragesOverRanksOnceUntilItIsUpdated) {
  run_clean(3, [](Rank& rank) {
    Metric metric{rank};
    metric.update(rank.id(), 1 + rank.id());
    EXPECT_DOUBLE_EQ(metric.compute(), 8.0 / 6);
    if (rank.id() == 0) metric.compute();
    metric.reset();
    EXPECT_TRUE(std::isnan(metric.compute()));

    Metric own{rank, {.sync_on_compute = false}};
    own.update(rank.id());
    EXPECT_EQ(own.compute(), rank.id());
  });
}

TEST(Evaluation, AMetersVariationEntersBeforeItIsReduced) {
  const auto body = [](Rank& rank) {
    Meter meter{rank};
    meter.add(4);
    EXPECT_EQ(meter.local_mean(), rank.id() == 0 ? 4 : 2);
    EXPECT_EQ(meter.global_mean(rank.world()), 3);
  };
  run_clean(2, body, {{"reload.value", 1, 0, 2.0}});
}

}  // namespace
}  // namespace hangfuzz::testing
