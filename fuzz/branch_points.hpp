// The points of the kind `branch`. A name says all that a rank must do, so a saved case needs no survey.
// python/hangfuzz/_variations/branches/plan.py reads them.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "hangfuzz/trace/choice.hpp"

namespace hangfuzz::fuzz::branch {

inline constexpr std::string_view kind = "branch";
inline constexpr std::int64_t max_turned_visits = 8;

// From that visit on, an operand reads otherwise. The choice's value is for how many visits.
inline std::string turn(std::string_view key, std::uint64_t visit, std::size_t side, std::string_view change,
                        std::string_view holders, std::string_view file) {
  return fmt::format("branch.test:{}:{}:{}{}:{}:{}", key, visit, side == 0 ? 'l' : 'r', change, holders,
                     file);
}

// Where the counter of this test is `real`, all its tests read it as `later`.
inline std::string jump(std::string counter, std::int64_t real, std::int64_t later, std::string_view file) {
  std::ranges::replace(counter, ':', ' ');
  return fmt::format("branch.counter:{}:{}:{}::{}", counter, real, later, file);
}

inline bool is_turn(const Choice& choice) {
  return choice.point.starts_with("branch.test:") || choice.point.starts_with("branch.counter:");
}

// Tells the ranks how to run. No rank visits such a point, so it is never among a finding's choices.
inline Choice mode(std::string_view name, std::string_view argument = "") {
  return {.point = fmt::format("branch.{}{}{}", name, argument.empty() ? "" : ":", argument), .value = true};
}

}  // namespace hangfuzz::fuzz::branch
