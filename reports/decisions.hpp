// The tests that sent a finding's ranks different ways, in the words that all formats share.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::reports {

// The sides of one test. Never empty.
using DecidingTest = std::span<const Decision>;

// The test that guards the differing calls, then any earlier one. Empty if no test did it.
std::vector<DecidingTest> tests_of(const Finding& finding);

inline constexpr std::string_view title_of_test = "The test that splits the ranks";
inline constexpr std::string_view title_of_earlier_test = "Where the ranks first parted";
inline constexpr std::string_view control_run =
    "A control run confirms it: when all ranks take one outcome of this test, the finding goes away.";

// "rank 0: true (loss is 0.48, best is 0.49)".
std::string describe(const Decision& side);
// "the ranks split at train.py:4: rank 0: true; ranks 1-3: false".
std::string describe(const Finding& finding, DecidingTest test);
// How to make the ranks agree at the test. A value and a rank's role look alike here, so it covers both.
std::string how_to_agree(const Decision& side);
// Whether the finding's hint says more than that.
bool has_further_hint(const Finding& finding);

// The choice that opens Python's debugger at the test: in a rank that was varied, or else in one of the
// fewest.
Choice breakpoint_at(const Finding& finding);

}  // namespace hangfuzz::reports
