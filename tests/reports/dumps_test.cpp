// Simulated runs, written as dumps and read back. test_diagnose.py has the dumps of other writers.
#include "hangfuzz/dumps/export.hpp"
#include "hangfuzz/reports/postmortem.hpp"
#include "reports/results.hpp"
#include "support/random_program.hpp"

namespace hangfuzz::testing {
namespace {

using namespace dumps;

Dump parsed(std::string bytes, int rank) {
  return std::get<Dump>(parse_input("rank_" + std::to_string(rank), std::move(bytes)));
}

Result through_dumps(const Result& run) {
  const Trace& trace = run.findings.empty() ? *run.trace : *run.findings.front().trace;
  Inputs inputs;
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank)
    inputs.dumps.push_back(parsed(to_dump(trace, rank), rank));
  return reports::diagnose_inputs(std::move(inputs));
}

Result run(Backend backend, const Program& program) {
  return result_of(backend, program.world_size,
                   [&](Rank& rank) { run_program(program, rank, [](int, const auto&) {}); });
}

class Dumps : public ::testing::TestWithParam<Backend> {};

TEST_P(Dumps, OfACorrectProgramShowNothing) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Program program = random_program(seed, 2 + static_cast<int>(seed % 5));
    ASSERT_EQ(through_dumps(run(GetParam(), program)).verdict(), Verdict::ok) << describe(program);
  }
}

TEST_P(Dumps, OfAProgramWithAWrongCallShowThatCall) {
  int checked = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    const Program program = broken(random_program(seed, 2 + static_cast<int>(seed % 5)), seed);
    const Breakage breakage = program.breakage.value_or(Breakage{});
    const Step& step = program.steps.at(breakage.step);
    // Dumps hold no roots or reductions, and the sizes of an all-to-all may rightly differ.
    const bool visible = breakage.how == Breakage::How::op || breakage.how == Breakage::How::count ||
                         breakage.how == Breakage::How::dtype;
    if (!visible || step.op == Op::all_to_all || step.op == Op::send) continue;
    const Result simulated = run(GetParam(), program);
    const Result read = through_dumps(simulated);
    if (simulated.findings.at(0).cause.at(0).connecting) continue;
    ASSERT_EQ(read.verdict(), Verdict::mismatch) << describe(program);
    ASSERT_EQ(ops_of(read.findings[0].cause), ops_of(simulated.findings[0].cause)) << describe(program);
    ASSERT_EQ(read.findings[0].cause[0].call.site.line, breakage.step + 1);
    ++checked;
  }
  EXPECT_GT(checked, 50);
}

INSTANTIATE_TEST_SUITE_P(Both, Dumps, ::testing::Values(Backend::nccl, Backend::gloo),
                         [](const auto& test) { return std::string{name_of(test.param)}; });

TEST(CutDump, GivesOnlyWholeEntriesWhereverItEnds) {
  const Result result = result_of(Backend::gloo, 2, [](Rank& rank) {
    for (int count = 1; count <= 5; ++count) rank.world().all_reduce(rank.zeros(count));
  });
  const std::string bytes = to_dump(*result.trace, 0);
  std::size_t most = 0;
  for (std::size_t size = bytes.find("entries"); size < bytes.size(); ++size) {
    const Dump dump = parsed(bytes.substr(0, size), 0);
    ASSERT_GE(dump.events.size(), most);
    most = dump.events.size();
    ASSERT_TRUE(dump.cut_short || most == 5) << size;
    for (std::size_t at = 0; at < most; ++at) {
      ASSERT_EQ(dump.events[at].call.count, at + 1);
      ASSERT_EQ(dump.extras[at].seen, Seen::completed);
    }
  }
  EXPECT_EQ(most, 5);
}

}  // namespace
}  // namespace hangfuzz::testing
