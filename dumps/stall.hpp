#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/trace/finding.hpp"
#include "hangfuzz/trace/pairings.hpp"

namespace hangfuzz::dumps {

// What the source of a trace knows beyond it.
struct StallClues {
  std::function<bool(const Caller&)> has_started = [](const Caller& /*caller*/) { return true; };
  // How the job's own code may have stopped these calls, in ways that the source does not record.
  std::function<std::vector<std::string>(const std::vector<Caller>&)> doubts{};
};

// The oldest call that all of its ranks made alike and that still did not finish, with the ranks that lag in
// it. Where all is recorded only hardware can do that, so the simulator's diagnosis has no such case.
std::optional<Finding> find_stall(const Trace& trace, const StallClues& clues = {});

}  // namespace hangfuzz::dumps
