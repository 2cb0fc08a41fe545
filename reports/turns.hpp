// The points at which a search turns a script's tests. One test has many, under long names, so reports count
// them and show their lines.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::reports {

bool is_turn(const PointCoverage& point);

// The rows of a coverage table: the other points as they are, then one for each line's turns.
std::vector<PointCoverage> fold_turns(std::span<const PointCoverage> points);
// "12 tests can differ by rank: each was turned", and the same for those that change later in a run.
std::vector<std::string> remarks_on_turns(std::span<const PointCoverage> points);
// "7 turns of tests at train.py:12 and train.py:30". Empty for none.
std::string describe_turns(std::span<const PointCoverage> turns);

}  // namespace hangfuzz::reports
