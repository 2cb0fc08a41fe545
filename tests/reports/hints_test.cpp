// The five incidents are held to their fixes in test_incidents.py. These are the patterns beside them.
#include "hangfuzz/reports/hints.hpp"

#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/trace/origins.hpp"
#include "reports/results.hpp"

namespace hangfuzz::testing {
namespace {

std::string hint_of(int ranks, Body body) {
  return result_of(Backend::gloo, ranks, std::move(body)).findings.at(0).hint;
}

void step(Rank& rank) {
  rank.world().all_reduce(rank.zeros(64), Reduction::sum, Site{"unknown.py", 1}.via(origin::ddp_gradients));
}

TEST(Hints, AreLeftOutWhenThePatternSaysNothing) {
  EXPECT_EQ(hint_of(2,
                    [](Rank& rank) {
                      for (int call = 0; call < rank.id(); ++call) rank.world().all_reduce(rank.zeros(3));
                      rank.world().barrier();
                    }),
            "");
}

TEST(Hints, PointAtTheBranchWhateverItsWords) {
  reports::provide_source("log.py", "if a:\n    dist.all_reduce(loss)\ndist.barrier()\n");
  EXPECT_TRUE(has(hint_of(2,
                          [](Rank& rank) {
                            if (rank.id() == 0)
                              rank.world().all_reduce(rank.zeros(3), Reduction::sum, {"log.py", 2});
                            rank.world().barrier({"log.py", 3});
                          }),
                  "the test on line 1"));
}

TEST(Hints, DoNotMoveACallThatBothBranchesMake) {
  reports::provide_source("share.py",
                          "if rank == 0:\n    dist.broadcast(a, 0)\nelse:\n    dist.broadcast(b, 0)\n");
  EXPECT_TRUE(has(hint_of(2,
                          [](Rank& rank) {
                            rank.world().broadcast(rank.zeros(rank.id() + 1), 0,
                                                   {"share.py", rank.id() == 0 ? 2U : 4U});
                          }),
                  "same size"));
}

TEST(Hints, SetTheDeviceWhenRanksShareAGpu) {
  const Result result = result_of(Backend::nccl, 2, [](Rank& rank) {
    rank.world().all_reduce(rank.zeros(1, DType::f32, Device::gpu(0)));
  });
  EXPECT_TRUE(has(result.findings.at(0).hint, "set_device"));
}

TEST(Hints, DoNotBlameAMetricThatAllRanksCompute) {
  const std::string hint = hint_of(2, [](Rank& rank) {
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (int batch = 0; batch < 2 + (epoch * rank.id()); ++batch) step(rank);
      rank.world().barrier(Site{"unknown.py", 2}.via(origin::metric_compute));
    }
  });
  EXPECT_FALSE(has(hint, "sync_on_compute"));
  EXPECT_TRUE(has(hint, "different numbers of steps"));
}

TEST(Hints, GiveBothFixesWhenTheEvidenceFitsBoth) {
  const std::string hint = hint_of(2, [](Rank& rank) {
    if (rank.id() == 0) rank.world().barrier(Site{"unknown.py", 2}.via(origin::metric_compute));
    step(rank);
  });
  EXPECT_TRUE(has(hint, "sync_on_compute=False"));
  EXPECT_TRUE(has(hint, "pad the shards"));
}

TEST(Hints, TellARingOfSendsFromGroupsInOppositeOrders) {
  EXPECT_TRUE(has(hint_of(3, [](Rank& rank) { rank.world().send(rank.zeros(1), (rank.id() + 1) % 3); }),
                  "batch_isend_irecv"));
  EXPECT_TRUE(has(hint_of(2,
                          [](Rank& rank) {
                            const std::vector groups{rank.new_group({0, 1}), rank.new_group({0, 1})};
                            groups.at(rank.id()).barrier();
                            groups.at(1 - rank.id()).barrier();
                          }),
                  "in the same order"));
}

TEST(Hints, NameTheArgumentThatDiffers) {
  EXPECT_TRUE(
      has(hint_of(2, [](Rank& rank) { rank.world().all_reduce(rank.zeros(rank.id() + 1)); }), "same size"));
  EXPECT_TRUE(
      has(hint_of(2, [](Rank& rank) { rank.world().broadcast(rank.zeros(1), rank.id()); }), "same root"));
}

TEST(Hints, BlameTheResumeOnlyWhenNothingElseWasVaried) {
  Finding finding = result_of(Backend::gloo, 2, [](Rank& rank) {
                      for (int at = rank.id(); at < 2; ++at) step(rank);
                    }).findings.at(0);
  EXPECT_FALSE(has(reports::hint_for(finding), "resumed"));
  finding.choices.push_back({.kind = "restart"});
  EXPECT_TRUE(has(reports::hint_for(finding), "resumed"));
  finding.choices.push_back({.kind = "nan"});
  EXPECT_TRUE(has(reports::hint_for(finding), "skip"));
}

TEST(Advice, AddsNothingTheSecondTime) {
  Finding finding = result_of(Backend::nccl, 2, [](Rank& rank) {
                      rank.world().all_reduce(rank.zeros(rank.id() + 1));
                    }).findings.at(0);
  const auto notes = finding.notes;
  reports::advise(finding);
  EXPECT_EQ(finding.notes, notes);
  EXPECT_TRUE(has(notes.back(), "some ranks may run on"));
}

}  // namespace
}  // namespace hangfuzz::testing
