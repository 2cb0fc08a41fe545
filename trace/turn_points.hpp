// The names of the points that turn a test. fuzz/branch_points.hpp makes them.
#pragma once

#include <string_view>

namespace hangfuzz {

inline constexpr std::string_view turned_test_prefix = "branch.test:";
inline constexpr std::string_view turned_counter_prefix = "branch.counter:";

constexpr bool names_a_turn(std::string_view point) {
  return point.starts_with(turned_test_prefix) || point.starts_with(turned_counter_prefix);
}

}  // namespace hangfuzz
