#pragma once

#include <optional>
#include <span>

#include "hangfuzz/sim/simulator.hpp"

namespace hangfuzz::fuzz {

// Invariant: a change of hash seed alone does not change the order in which a line reduces its values.
// A change in the values themselves is no finding: a sum over a set rounds differently in another order.
std::optional<Finding> find_reordering(std::span<const detail::Contribution> plain,
                                       const sim::Outcome& varied, int world_size);

}  // namespace hangfuzz::fuzz
