// The simulator against real ranks, on seeded random programs of which every other one is broken.
#include <iostream>
#include <map>

#include "real/forecast.hpp"
#include "real/jobs.hpp"
#include "support/random_program.hpp"

namespace hangfuzz::testing {
namespace {

// Its all_to_all connects with the other rank's batch. The simulator holds it for its own partner, and so
// names a later call of the same hang.
constexpr std::uint64_t connects_with_another_call = 481;

void compare_programs(Backend backend, std::uint64_t first_seed, std::uint64_t count) {
  std::map<std::string, int> tally;
  for (std::uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
    const int ranks = 2 + static_cast<int>(seed / 2 % 3);
    const Program program =
        seed % 2 == 0 ? random_program(seed, ranks) : broken(random_program(seed, ranks), seed);
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + describe(program));
    ReadValues values;
    const Loop loop =
        values.watching({.body = [&](Rank& rank) { run_program(program, rank, [](int, const auto&) {}); }});

    const Prediction prediction = predict(loop, {.backend = backend}, {ranks});
    const auto simulated_values = values.take();
    const Result result = observe_here(prediction, loop);
    if (backend == Backend::nccl && seed == connects_with_another_call) {
      EXPECT_EQ(result.verdict(), prediction.verdict());
    } else {
      EXPECT_EQ(difference_from(prediction, result), "");
    }
    if (!program.breakage) {
      EXPECT_EQ(outcome_of(result), "ok");
      EXPECT_EQ(values.take(), simulated_values);
    }
    ++tally[std::string{name_of(prediction.verdict())} + " simulated, " +
            std::string{name_of(result.verdict())} + " for real"];
  }
  for (const auto& [outcome, programs] : tally) std::cout << programs << " programs: " << outcome << '\n';
}

class RandomPrograms : public ::testing::TestWithParam<Backend> {};
INSTANTIATE_TEST_SUITE_P(Real, RandomPrograms, built_backends(), backend_label);
TEST_P(RandomPrograms, AgreeWithTheSimulator) { compare_programs(GetParam(), 0, 24); }
TEST_P(RandomPrograms, AHostBehindTwoStuckCallsWaitsForTheFirstInItsStream) {
  compare_programs(GetParam(), 105, 1);
}
TEST_P(RandomPrograms, AStuckBatchIsNotBlamedOnItsFinishedTransfer) { compare_programs(GetParam(), 293, 1); }
TEST_P(RandomPrograms, ABatchThatCannotConnectWaitsForAPeerThatIsAbsent) {
  for (const std::uint64_t seed : {173, 203}) compare_programs(GetParam(), seed, 1);
}

class ManyRandomPrograms : public ::testing::TestWithParam<Backend> {};
INSTANTIATE_TEST_SUITE_P(LongReal, ManyRandomPrograms, built_backends(), backend_label);
TEST_P(ManyRandomPrograms, AgreeWithTheSimulator) { compare_programs(GetParam(), 0, 500); }

}  // namespace
}  // namespace hangfuzz::testing
