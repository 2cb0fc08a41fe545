// Every scenario and its fix on real ranks, against the simulator's prediction.
#include <iostream>
#include <map>

#include "real/forecast.hpp"
#include "real/jobs.hpp"
#include "scenarios/scenarios.hpp"

namespace hangfuzz::testing {
namespace {

// Real ranks keep to a simulated schedule only on a quiet machine, so those cases are tried apart.
enum class Timing : std::uint8_t { irrelevant, decisive };

void replay_scenarios(Backend backend, Timing timing) {
  std::map<std::string, int> tally;
  for (const Prediction& prediction : forecast_scenarios(backend)) {
    if ((prediction.seconds > 0) != (timing == Timing::decisive)) continue;
    const Job& job = prediction.saved.job;
    const Loop loop = scenario(job.target);
    SCOPED_TRACE(loop.name);
    const Result observed = observe_here(prediction, loop);
    if (observed.verdict() == Verdict::ok && prediction.rests_on_a_liberty()) continue;
    EXPECT_EQ(difference_from(prediction, observed), "");
    if (loop.options.expect == Verdict::ok) {
      EXPECT_EQ(prediction.verdict(), Verdict::ok);
    } else if (!prediction.finding) {
      std::cout << loop.name << " is sound under these rules\n";
    }
    ++tally[(loop.options.expect == Verdict::ok ? "fixes, " : "faulty loops, ") +
            std::string{name_of(prediction.verdict())}];
  }
  for (const auto& [outcome, count] : tally) std::cout << count << " " << outcome << '\n';
  EXPECT_FALSE(tally.empty());
}

void compare_values_of_fixes(Backend backend) {
  int compared = 0;
  for (const Loop& loop : registered_loops()) {
    if (loop.options.expect != Verdict::ok) continue;
    SCOPED_TRACE(loop.name);
    const Job job{.target = loop.name, .backend = backend};
    const Plan plan{loop.options.ranks.empty() ? 2 : std::min(loop.options.ranks.front(), 4)};
    ReadValues values;
    const Loop watched = values.watching(loop);
    ASSERT_EQ(verdict_of(sim::Simulator{watched, job}.run(plan)), Verdict::ok);
    const auto simulated = values.take();
    EXPECT_EQ(outcome_of(run_real(watched, job, plan)), "ok");
    if (rests_on_timing(loop, job, plan)) continue;
    EXPECT_EQ(values.take(), simulated);
    ++compared;
  }
  std::cout << compared << " sound loops compared\n";
  EXPECT_GT(compared, 6);
}

class Scenarios : public ::testing::TestWithParam<Backend> {};
INSTANTIATE_TEST_SUITE_P(Real, Scenarios, built_backends(), backend_label);

// Each back end makes one of the two comparisons here, and the other among the long tests.
TEST_P(Scenarios, AgreeWithTheSimulator) {
  GetParam() == Backend::gloo ? replay_scenarios(GetParam(), Timing::irrelevant)
                              : compare_values_of_fixes(GetParam());
}

class MoreScenarios : public ::testing::TestWithParam<Backend> {};
INSTANTIATE_TEST_SUITE_P(LongReal, MoreScenarios, built_backends(), backend_label);

TEST_P(MoreScenarios, AgreeWithTheSimulatorTheOtherWayRound) {
  GetParam() == Backend::gloo ? compare_values_of_fixes(GetParam())
                              : replay_scenarios(GetParam(), Timing::irrelevant);
}

TEST_P(MoreScenarios, ThatRestOnTimingEndAsPredicted) { replay_scenarios(GetParam(), Timing::decisive); }

}  // namespace
}  // namespace hangfuzz::testing
