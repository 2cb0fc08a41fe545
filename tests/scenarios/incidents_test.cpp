// The incidents from the field: each must be found quickly, for the cause that explains what its user saw.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "hangfuzz/reports/advice.hpp"
#include "hangfuzz/trace/origins.hpp"
#include "scenarios/scenarios.hpp"
#include "support/simulate.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::Contains;
using ::testing::Field;
using ::testing::HasSubstr;

std::string code_at(const RankCall& side) {
  std::ifstream file{std::string{HANGFUZZ_SOURCE_DIR "/"} + side.call.site.file};
  std::string line;
  for (std::uint32_t number = 0; number < side.call.site.line; ++number) std::getline(file, line);
  return line;
}

Finding plain_finding(const std::string& name, int ranks) { return finding_of(run_scenario(name, {ranks})); }

Finding fuzzed_finding(const std::string& name) {
  fuzz::Target target = target_for(scenario(name));
  target.settings.runs = 200;
  return fuzz::run_campaign(target).findings.at(0);
}

TEST(Incidents, RankZerosMetricSynchronisesWhileTheOthersBroadcastBuffers) {
  const Finding finding = plain_finding("rank0-metric-sync", 4);
  ASSERT_EQ(ops_of(finding.cause), "0 barrier, 1-3 broadcast");
  EXPECT_THAT(code_at(finding.cause[0]), HasSubstr("accuracy.compute()"));
  EXPECT_STREQ(finding.cause[0].call.site.origin, origin::metric_compute);
  EXPECT_THAT(code_at(finding.cause[1]), HasSubstr("train_epoch("));
  EXPECT_STREQ(finding.cause[1].call.site.origin, origin::ddp_buffers);
}

TEST(Incidents, TheMeterMakesAllButRankZeroWaitForANewCommunicator) {
  const Finding finding = plain_finding("meter-wrong-device", 4);
  EXPECT_EQ(finding.kind, Verdict::hang);
  ASSERT_EQ(ops_of(finding.cause), "0 all_reduce, 1-3 all_reduce");
  EXPECT_FALSE(finding.cause[0].connecting);
  EXPECT_TRUE(finding.cause[1].connecting);
  EXPECT_EQ(finding.cause[1].call.device, 0);
  for (const RankCall& side : finding.stuck) EXPECT_THAT(code_at(side), HasSubstr("global_mean"));
}

TEST(Incidents, TheLongerValidationShardBroadcastsOnceMore) {
  const Finding finding = plain_finding("uneven-validation", 4);
  ASSERT_EQ(ops_of(finding.cause), "0 broadcast, 1-3 barrier");
  EXPECT_THAT(code_at(finding.cause[0]), HasSubstr("batch : validation"));
  EXPECT_STREQ(finding.cause[0].call.site.origin, origin::ddp_buffers);
}

TEST(Incidents, OneOverflowLeavesARankAtTheBarrierAndTheRestBeforeTheStep) {
  EXPECT_FALSE(run_scenario("amp-skipped-step", {8}).finding);
  const Finding found = fuzzed_finding("amp-skipped-step");
  ASSERT_EQ(found.choices.size(), 1);
  EXPECT_EQ(found.choices[0].choice.point, "amp.overflow");

  const Finding finding = finding_of(run_scenario("amp-skipped-step", {8, {{"amp.overflow", 0, 1, true}}}));
  ASSERT_EQ(ops_of(finding.cause), "0 barrier, 1-7 all_reduce");
  EXPECT_THAT(code_at(finding.cause[1]), HasSubstr("average_gradients"));
  ASSERT_EQ(ops_of(finding.stuck), "0 barrier, 1-7 synchronize");
}

TEST(Incidents, EqualSkipCountsFinishWithReplicasThatDiffer) {
  const Plan each_skips_once{2, {{"amp.overflow", 0, 0, true}, {"amp.overflow", 1, 1, true}}};
  EXPECT_EQ(verdict_of(run_scenario("amp-skipped-step", each_skips_once)), Verdict::divergence);
  EXPECT_EQ(verdict_of(run_scenario("amp-skipped-step-fixed", each_skips_once)), Verdict::ok);
  EXPECT_THAT(fuzz::run_campaign(target_for(scenario("amp-skipped-step"))).findings,
              Contains(Field(&Finding::kind, Verdict::divergence)));
}

TEST(Incidents, OneRanksOwnMeanGivesItsLoaderAnotherLength) {
  EXPECT_FALSE(run_scenario("dataloader-reload", {2}).finding);
  const Finding finding = fuzzed_finding("dataloader-reload");
  ASSERT_EQ(finding.choices.size(), 1);
  EXPECT_EQ(finding.choices[0].kind, "reload");
  ASSERT_EQ(finding.cause.size(), 2);
  const bool first_is_short = finding.choices[0].choice.rank == 0;
  EXPECT_THAT(code_at(finding.cause[first_is_short ? 0 : 1]), HasSubstr("barrier()"));
  EXPECT_THAT(code_at(finding.cause[first_is_short ? 1 : 0]), HasSubstr("loss.backward()"));
}

TEST(Incidents, RankZerosFirstEvaluationBroadcastsIntoTheBarrierAndMayRunOn) {
  Finding finding = plain_finding("rank0-eval-ddp", 1024);
  ASSERT_EQ(ops_of(finding.cause), "0 broadcast, 1-1023 barrier");
  EXPECT_THAT(code_at(finding.cause[0]), HasSubstr("model.forward(batch, no_grad)"));
  EXPECT_STREQ(finding.cause[0].call.site.origin, origin::ddp_buffers_no_grad);

  reports::advise(finding);
  EXPECT_THAT(finding.notes, Contains(HasSubstr("some ranks may run on")));
  EXPECT_THAT(finding.hint, HasSubstr("inner module"));
}

// A campaign goes on after a finding, and a small budget makes the first runs of a large one. So try that
// first.
Verdict verdict_within_200_runs(fuzz::Target target) {
  target.settings.runs = 10;
  if (const Verdict early = fuzz::run_campaign(target).verdict(); early != Verdict::ok) return early;
  target.settings.runs = 200;
  return fuzz::run_campaign(target).verdict();
}

void expect_found(const std::string& name, std::uint64_t seeds) {
  fuzz::Target target = target_for(scenario(name));
  for (const int ranks : {2, 4, 8}) {
    target.settings.world_sizes = {ranks};
    for (target.settings.seed = 1; target.settings.seed <= seeds; ++target.settings.seed) {
      EXPECT_EQ(verdict_within_200_runs(target), target.loop.options.expect)
          << ranks << " ranks, seed " << target.settings.seed;
    }
  }
}

void expect_fixed(const std::string& name, std::uint64_t runs) {
  fuzz::Target target = target_for(scenario(name + "-fixed"));
  target.settings.runs = runs;
  target.settings.world_sizes = {2, 4, 8};
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    target.job.backend = backend;
    const Result result = fuzz::run_campaign(target);
    EXPECT_EQ(result.verdict(), Verdict::ok) << name_of(backend) << ": " << first_summary(result);
    EXPECT_EQ(result.runs, runs);
  }
}

class Incident : public ::testing::TestWithParam<std::string> {};
class LongIncident : public Incident {};

TEST_P(Incident, IsFoundWithin200Runs) { expect_found(GetParam(), 2); }
TEST_P(LongIncident, IsFoundWithin200RunsForEachOf100Seeds) { expect_found(GetParam(), 100); }
TEST_P(LongIncident, IsFixedOver10000Runs) { expect_fixed(GetParam(), 10'000); }

auto incidents() {
  return ::testing::Values("rank0-metric-sync", "meter-wrong-device", "uneven-validation", "amp-skipped-step",
                           "dataloader-reload", "rank0-eval-ddp");
}

INSTANTIATE_TEST_SUITE_P(, Incident, incidents(), [](const auto& test) { return test_name(test.param); });
INSTANTIATE_TEST_SUITE_P(, LongIncident, incidents(), [](const auto& test) { return test_name(test.param); });

}  // namespace
}  // namespace hangfuzz::testing
