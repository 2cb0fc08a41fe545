#pragma once

#include <functional>
#include <optional>

#include "hangfuzz/trace/finding.hpp"
#include "hangfuzz/trace/pairings.hpp"

namespace hangfuzz::dumps {

// The oldest call that all of its ranks made alike and that still did not finish, with the ranks that lag in
// it. Only hardware can do that, so the simulator's diagnosis has no such case.
std::optional<Finding> find_stall(const Trace& trace, const std::function<bool(const Caller&)>& has_started);

}  // namespace hangfuzz::dumps
