// The choices that could be added to a plan, as one run of it showed them.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "hangfuzz/sim/simulator.hpp"

namespace hangfuzz::fuzz {

struct Space {
  Plan plan{};
  std::vector<sim::PointVisits> points{};  // Only those that the search may vary.
  std::uint64_t steps = 0;                 // That all of a script's ranks made.
};

// What the point offered at that visit, or at the nearest earlier one that was kept.
sim::PointSample sample_at(const sim::PointVisits& point, std::uint64_t occurrence);

// The values that are most likely to matter, best first: the neighbours of the real one and the extremes.
std::vector<Value> boundary_values(const sim::PointSample& sample);

inline auto key_of(const Choice& choice) { return std::tie(choice.point, choice.rank, choice.occurrence); }

// Whether a choice with this one's key changed a value.
bool was_applied(const Choice& choice, const std::vector<AppliedChoice>& applied);

// Adds the choice, in place of one with the same key.
void set_choice(Plan& plan, Choice choice);

// A plan of only the choices that changed something.
Plan plan_of(int world_size, const std::vector<AppliedChoice>& applied);

}  // namespace hangfuzz::fuzz
