#pragma once

#include <functional>
#include <optional>

#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::fuzz {

// Runs a plan, and gives its finding if it has one.
using Probe = std::function<std::optional<Finding>(const Plan&)>;

// The simplest run found within `budget` probes that has the same finding: fewer choices first, then fewer
// ranks, then earlier visits, lower ranks and values nearer the real ones.
Finding shrink(Finding finding, const Probe& probe, int budget);

// A late rank, or another order of the ranks, may only have settled a race. If `budget` probes find one pause
// that does the same, it takes their place: it names the line of the race, and real ranks can be given it.
Finding blame_a_race(Finding finding, const Probe& probe, int budget);

}  // namespace hangfuzz::fuzz
