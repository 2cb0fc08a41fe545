// From the ranks' reports to a result.
#pragma once

#include <vector>

#include "hangfuzz/real/rank_report.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::real {

// One trace, in which the ranks' groups have common numbers.
Trace merge(const std::vector<RankReport>& reports);

// Whether the records show a problem that no more waiting can cure, even if they were not taken at one time.
bool shows_disagreement(const std::vector<RankReport>& reports);

// Throws BadInput if a rank did.
Result judge(const std::vector<RankReport>& reports, const Job& job);

}  // namespace hangfuzz::real
