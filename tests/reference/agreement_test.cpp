// The simulator and its exhaustive search against the brute-force checker.
#include <gtest/gtest.h>

#include <array>
#include <iostream>

#include "reference/checker.hpp"
#include "reference/mutants.hpp"
#include "reference/playback.hpp"
#include "reference/random_script.hpp"
#include "scenarios/scenarios.hpp"

namespace hangfuzz::reference {
namespace {

constexpr int max_faults = 2;

Result search_exhaustively(const Script& script, int faults) {
  fuzz::Target target = testing::target_for(as_loop(script));
  target.settings.exhaustive = faults;
  Result result = fuzz::run_campaign(target);
  EXPECT_TRUE(result.inconclusive.empty()) << testing::first_summary(result);
  return result;
}

// It must find something with exactly as many faults as the checker needs, and nothing with fewer.
void expect_agreement(std::uint64_t programs) {
  std::array<std::uint64_t, max_faults + 2> needing{};
  std::uint64_t subtle = 0;  // No fault is needed, yet a plain run passes.
  for (std::uint64_t seed = 1; seed <= programs; ++seed) {
    const Script script = random_script(seed);
    const int needed = fewest_faults(script, max_faults).value_or(max_faults + 1);
    ++needing.at(needed);
    if (needed == 0) {
      sim::Simulator simulator{as_loop(script), Job{.backend = script.backend}};
      if (!simulator.run({.world_size = static_cast<int>(script.ranks.size())}).finding) ++subtle;
    }
    if (needed <= max_faults) {
      ASSERT_FALSE(search_exhaustively(script, needed).findings.empty())
          << "seed " << seed << " fails with " << needed << " faults\n"
          << describe(script);
    }
    if (needed > 0) {
      const Result result = search_exhaustively(script, needed - 1);
      ASSERT_TRUE(result.findings.empty())
          << "seed " << seed << ": " << testing::first_summary(result) << "\n"
          << describe(script);
    }
  }
  std::cout << programs << " programs: " << needing[0] << " fail with no fault (" << subtle
            << " of them pass a plain run), " << needing[1] << " with one, " << needing[2] << " with two, "
            << needing[3] << " with neither\n";
  for (const std::uint64_t count : needing) EXPECT_GT(count, programs / 50);
  EXPECT_GT(subtle, programs / 50);
}

TEST(Exhaustive, AgreesWithBruteForce) { expect_agreement(500); }
TEST(LongExhaustive, AgreesWithBruteForce) { expect_agreement(5000); }

struct Tally {
  std::uint64_t seen = 0;
  std::uint64_t tried = 0;
  std::uint64_t faulty = 0;
};

void expect_mutants_caught(const Loop& loop, Backend backend, std::uint64_t one_in, Tally& tally) {
  const int ranks = std::min(loop.options.ranks.front(), 8);
  Script script = record(loop, backend, ranks);
  ASSERT_FALSE(fewest_faults(script, 0)) << loop.name << " is faulty as it stands\n" << describe(script);

  sim::Simulator simulator{as_loop(script), Job{.backend = backend}};
  for_each_mutant(Script{script}, [&](const Script& mutant, const std::string& what) {
    if (tally.seen++ % one_in != 0) return;
    script = mutant;
    const auto plain = simulator.run({.world_size = ranks}).finding;
    const bool caught = plain ? plain->kind == Verdict::hang || plain->kind == Verdict::mismatch
                              : !search_exhaustively(script, 0).findings.empty();
    const bool faulty = fewest_faults(script, 0).has_value();
    EXPECT_EQ(caught, faulty) << loop.name << " under " << name_of(backend) << ", " << what << ": "
                              << (plain ? plain->summary : "a plain run passes");
    ++tally.tried;
    tally.faulty += faulty ? 1 : 0;
  });
}

void expect_mutants_caught(std::uint64_t one_in) {
  Tally tally;
  for (const std::string& name : testing::faulty_scenarios()) {
    for (const Backend backend : {Backend::nccl, Backend::gloo}) {
      expect_mutants_caught(testing::scenario(name + "-fixed"), backend, one_in, tally);
    }
  }
  std::cout << tally.tried << " mutants: " << tally.faulty << " faulty, " << tally.tried - tally.faulty
            << " harmless\n";
  EXPECT_GT(tally.faulty, tally.tried / 2);
  EXPECT_LT(tally.faulty, tally.tried);
}

TEST(Mutants, AreCaughtExactlyIfFaulty) { expect_mutants_caught(11); }
TEST(LongMutants, AreCaughtExactlyIfFaulty) { expect_mutants_caught(1); }

}  // namespace
}  // namespace hangfuzz::reference
