#include "hangfuzz/reports/decisions.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/reports/wording.hpp"

namespace hangfuzz::reports {

std::vector<DecidingTest> tests_of(const Finding& finding) {
  std::vector<DecidingTest> tests;
  for (DecidingTest rest = finding.decided; !rest.empty(); rest = rest.subspan(tests.back().size())) {
    const std::string place = place_of(rest.front().site);
    const auto next =
        std::ranges::find_if(rest, [&](const Decision& side) { return place_of(side.site) != place; });
    tests.emplace_back(rest.begin(), next);
  }
  return tests;
}

std::string describe(const Decision& side) {
  return fmt::format("{}: {}{}", phrase(side.ranks), side.outcome,
                     side.operands.empty() ? "" : fmt::format(" ({})", side.operands));
}

std::string describe(const Finding& finding, DecidingTest test) {
  constexpr std::size_t max_listed = 6;
  std::vector<std::string> sides;
  for (const Decision& side : test.first(std::min(test.size(), max_listed))) sides.push_back(describe(side));
  if (test.size() > max_listed) sides.push_back("and " + counted(test.size() - max_listed, "more group"));
  const bool is_first = test.data() == finding.decided.data();
  return fmt::format("the ranks {} at {}: {}", is_first ? "split" : "first parted",
                     place_of(test.front().site), join(sides, "; "));
}

std::string how_to_agree(const Decision& side) {
  if (*side.site.library != '\0') {
    return "the test is in a library, so make what it reads agree. If that is a value of yours, all-reduce "
           "the "
           "value first, or broadcast it. If it is a rank's role or the library's own state, make this call "
           "alike on every rank, or look for a setting or a release that syncs it";
  }
  return "make the ranks agree at this test. If it reads a rank's own value, all-reduce the value first, "
         "broadcast it, or vote on the outcome. If it picks a rank's role, move the collectives out of the "
         "branch";
}

bool has_further_hint(const Finding& finding) {
  return !finding.hint.empty() &&
         (finding.decided.empty() || finding.hint != how_to_agree(finding.decided.front()));
}

Choice breakpoint_at(const Finding& finding) {
  const DecidingTest test = tests_of(finding).front();
  const std::string point = "branch.debug:" + test.front().visit;
  for (const AppliedChoice& applied : finding.choices) {
    const auto has_rank = [&](const Decision& side) { return side.ranks.contains(applied.choice.rank); };
    if (std::ranges::any_of(test, has_rank))
      return {.point = point, .rank = applied.choice.rank, .value = true};
  }
  const auto fewest =
      std::ranges::min_element(test, {}, [](const Decision& side) { return side.ranks.size(); });
  return {.point = point, .rank = fewest->ranks.first(), .value = true};
}

}  // namespace hangfuzz::reports
