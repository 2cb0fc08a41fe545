// The questions that hints ask of a finding.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::reports {

class Pattern {
 public:
  explicit Pattern(const Finding& found);

  const Finding& finding;
  const std::vector<RankCall>& sides;  // Where the ranks first went different ways.

  // A choice of one of these kinds, or null.
  [[nodiscard]] const AppliedChoice* varied(std::initializer_list<std::string_view> kinds) const;
  // A side whose call a library made for this reason, if another side's has another; else null.
  [[nodiscard]] const RankCall* only_some_from(std::string_view origin) const;
  [[nodiscard]] bool all_from(std::string_view origin_prefix) const;
  // The outermost `if` around this side's line that no other side is inside. It is a guess from the source,
  // for findings without a deciding test, such as a C++ loop's or a real job's.
  [[nodiscard]] std::optional<SourceLine> guard_of(const RankCall& side) const;
  // Whether the call looks like the role of its ranks: no others have made it, and no rank was varied alone.
  [[nodiscard]] bool is_role(const RankCall& side) const;
  // Whether there are two sides, one under an `if` and the other under its `else`.
  [[nodiscard]] bool are_branches_of_one_test() const;
  // Whether a rank of another side has made a call at this side's line before.
  [[nodiscard]] bool others_call_too(const RankCall& side) const;
  // Whether the record holds a call that this library made.
  [[nodiscard]] bool uses(std::string_view origin_prefix) const;
};

// Whether a library makes the call in every training step.
bool is_in_step(const RankCall& side);

}  // namespace hangfuzz::reports
