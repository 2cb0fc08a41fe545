#include <gtest/gtest.h>

#include "scenarios/scenarios.hpp"

namespace hangfuzz::testing {
namespace {

TEST(Catalogue, HasThirtyFaultsEachBesideItsFix) {
  EXPECT_GE(faulty_scenarios().size(), 30);
  for (const std::string& name : faulty_scenarios()) {
    const Loop fixed = scenario(name + "-fixed");
    EXPECT_EQ(fixed.options.expect, Verdict::ok) << name;
    EXPECT_STREQ(fixed.site.file, scenario(name).site.file);
    EXPECT_EQ(fixed.options.ranks, scenario(name).options.ranks) << name;
  }
}

// Under the other back end's rules too, and at rank counts that the scenario does not name.
void expect_clean_everywhere(const std::string& name, std::uint64_t runs) {
  fuzz::Target target = target_for(scenario(name + "-fixed"));
  target.settings.runs = runs;
  const bool on_a_mesh = name == "three-d-parallel" || name == "tensor-parallel-own-data";
  target.settings.world_sizes = on_a_mesh ? std::vector{4, 8} : std::vector{2, 3, 5};
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    target.job.backend = backend;
    const Result result = fuzz::run_campaign(target);
    EXPECT_EQ(result.verdict(), Verdict::ok) << name_of(backend) << ": " << first_summary(result);
  }
}

class Scenario : public ::testing::TestWithParam<std::string> {};
class LongScenario : public Scenario {};

TEST_P(Scenario, GivesItsVerdictAndItsFixGivesNone) {
  const Loop loop = scenario(GetParam());
  const Result result = fuzz::run_campaign(target_for(loop));
  EXPECT_EQ(name_of(result.verdict()), name_of(loop.options.expect)) << first_summary(result);
  for (const Finding& finding : result.findings) {
    for (const RankCall& side : finding.cause) {
      if (side.call.site.known()) {
        EXPECT_STREQ(side.call.site.file, loop.site.file) << "a report must name the loop's own lines";
      }
    }
  }
  expect_clean_everywhere(GetParam(), 200);
}

TEST_P(LongScenario, IsFixedOver5000Runs) { expect_clean_everywhere(GetParam(), 5000); }

// The names are known only once main has begun, which is when GoogleTest asks for them.
INSTANTIATE_TEST_SUITE_P(, Scenario, ::testing::ValuesIn(faulty_scenarios()),
                         [](const auto& test) { return test_name(test.param); });
INSTANTIATE_TEST_SUITE_P(, LongScenario, ::testing::ValuesIn(faulty_scenarios()),
                         [](const auto& test) { return test_name(test.param); });

TEST(Catalogue, SomeScenariosNeedTwoFaults) {
  for (const char* name :
       {"experts-empty-shortcut", "nan-vote-miscounted", "oom-meets-nan", "overflow-after-join"}) {
    const Result result = fuzz::run_campaign(target_for(scenario(name)));
    EXPECT_FALSE(result.findings.empty()) << name;
    for (const Finding& finding : result.findings) EXPECT_GE(finding.choices.size(), 2) << name;
  }
}

TEST(Catalogue, SomeScenariosNeedASchedule) {
  for (const char* name :
       {"cache-exists-barrier", "first-come-leader", "poll-then-log", "stop-file-race", "time-budget"}) {
    fuzz::Target target = target_for(scenario(name));
    target.settings.disabled_kinds = {"schedule", "slow"};
    const Result result = fuzz::run_campaign(target);
    EXPECT_EQ(result.verdict(), Verdict::ok) << name << ": " << first_summary(result);
  }
}

TEST(Catalogue, AnExchangePassesWhileSmallAndHangsWhenLarge) {
  const auto with_length = [](std::int64_t tokens) {
    return run_scenario("large-send-exchange", {2, {{"sequence.length", no_rank, 0, tokens}}}).finding;
  };
  EXPECT_FALSE(with_length(64));
  EXPECT_TRUE(with_length(8192));
}

}  // namespace
}  // namespace hangfuzz::testing
