// Which of a script's steps a plan can change, and so must be run.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hangfuzz/fuzz/space.hpp"

namespace hangfuzz::fuzz {

struct Extent {
  std::uint64_t first_step = 0;  // Those before it are the plain run's.
  std::uint64_t last_step = 0;   // That of the last choice.
  bool is_known = true;          // If not, a choice may come after `last_step`.
  bool lasts = false;            // A choice may show long after it is made.
};

Extent extent_of(const Plan& plan, const Space& plain);

// The steps that a run is sure to cost, because it cannot rejoin the plain one.
std::uint64_t lasting_steps(const Choice& choice, const Space& plain);

}  // namespace hangfuzz::fuzz
