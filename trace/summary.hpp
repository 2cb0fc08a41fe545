// The one sentence at the head of a finding.
#pragma once

#include <span>
#include <string>

#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::summary {

std::string of_mismatch(std::span<const RankCall> sides);
std::string of_cycle(std::span<const RankCall> sides);
// `missing` is where the awaited ranks are instead.
std::string of_absence(Verdict kind, const RankCall& waiting, const RankCall& missing, double timeout);
// All that the call lacks are ranks of which there is no record.
std::string of_silence(const RankCall& waiting, const RankSet& silent);

}  // namespace hangfuzz::summary
