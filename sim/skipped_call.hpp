#pragma once

#include <optional>

#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::sim {

struct Engine;

// `wait` is the diagnosis of a run in which a rank waits for one that was cut. That is a hang if the ranks
// had parted before: the one makes this call in every step, and the other, which makes it too, left it out of
// one. Going on would not show that, since each later call pairs with its like until the job ends.
std::optional<Finding> find_skipped_call(const Engine& engine, const Trace& trace, const Finding& wait);

}  // namespace hangfuzz::sim
