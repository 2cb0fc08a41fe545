#pragma once

#include <optional>

#include "hangfuzz/dumps/assemble.hpp"
#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::dumps {

struct Judgement {
  std::optional<Finding> finding{};
  RankSet stale{};        // Ranks whose dumps were taken before calls that others have finished with them.
  RankSet marked_late{};  // Ranks whose last calls are unmarked, but have finished on another.
};

// Runs the one diagnosis over dumps. They leave things unsaid, so it tries what they make certain before what
// they only suggest. It updates the trace to the reading that it settles on.
Judgement judge(Assembly& assembly);

}  // namespace hangfuzz::dumps
