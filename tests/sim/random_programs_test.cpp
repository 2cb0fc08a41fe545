#include <gtest/gtest.h>

#include <algorithm>

#include "support/random_program.hpp"
#include "support/simulate.hpp"

namespace hangfuzz::testing {
namespace {

// Each seed also picks the rank count, the order of the ranks and how generous NCCL is.
std::vector<Choice> machine_for(std::uint64_t seed) {
  return {{.point = "schedule.order", .value = static_cast<std::int64_t>(seed % 4)},
          {.point = "nccl.unbuffered", .value = seed % 5 == 0},
          {.point = "nccl.serial_kernels", .value = seed % 3 == 0},
          {.point = "nccl.new_algorithm", .value = seed % 7 == 0}};
}

Program program_for(std::uint64_t seed) { return random_program(seed, 2 + static_cast<int>(seed % 7)); }

void check_correct(Backend backend, std::uint64_t seeds) {
  int outputs = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const Program program = program_for(seed);
    const auto body = [&](Rank& rank) {
      run_program(program, rank, [&](int step, const std::vector<double>& values) {
        ++outputs;
        EXPECT_EQ(values, expected_output(program, step, rank.id())) << "line " << step + 1 << "\n"
                                                                     << describe(program);
      });
    };
    const auto outcome = simulate(backend, program.world_size, body, machine_for(seed));
    ASSERT_EQ(verdict_of(outcome), Verdict::ok) << finding_of(outcome).summary << "\n" << describe(program);
  }
  EXPECT_GT(outputs, seeds);
}

// A dropped or repeated call is known by what follows it, which barriers and uneven splits do not show.
bool can_be_told_apart(const Program& program, const Breakage& breakage) {
  const Step& step = program.steps[breakage.step];
  return breakage.how > Breakage::How::repeat || (step.op != Op::barrier && !step.uneven);
}

void check_broken(Backend backend, std::uint64_t seeds) {
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const Program program = broken(program_for(seed), seed);
    const Breakage breakage = program.breakage.value_or(Breakage{});
    const auto body = [&](Rank& rank) { run_program(program, rank, [](int, const auto&) {}); };
    const auto outcome = simulate(backend, program.world_size, body, machine_for(seed));
    const Verdict verdict = verdict_of(outcome);
    ASSERT_TRUE(verdict == Verdict::hang || verdict == Verdict::mismatch) << name_of(verdict) << "\n"
                                                                          << describe(program);
    if (!can_be_told_apart(program, breakage)) continue;
    const Finding finding = finding_of(outcome);
    const auto at_the_call = [&](const RankCall& side) {
      return std::cmp_equal(side.call.site.line, breakage.step + 1);
    };
    ASSERT_TRUE(std::ranges::any_of(finding.cause, at_the_call))
        << "seed " << seed << ": " << finding.summary << "\n"
        << describe(program);
  }
}

TEST(RandomPrograms, CorrectOnesPassWithTheRightValuesUnderNccl) { check_correct(Backend::nccl, 500); }
TEST(RandomPrograms, CorrectOnesPassWithTheRightValuesUnderGloo) { check_correct(Backend::gloo, 500); }
TEST(RandomPrograms, BrokenOnesAreFlaggedAtTheCallUnderNccl) { check_broken(Backend::nccl, 1000); }
TEST(RandomPrograms, BrokenOnesAreFlaggedAtTheCallUnderGloo) { check_broken(Backend::gloo, 1000); }

TEST(LongRandomPrograms, FiftyThousandOfEach) {
  for (const Backend backend : {Backend::nccl, Backend::gloo}) {
    check_correct(backend, 50'000);
    check_broken(backend, 50'000);
  }
}

}  // namespace
}  // namespace hangfuzz::testing
