#pragma once

#include <optional>

#include "hangfuzz/trace/finding.hpp"
#include "hangfuzz/trace/record.hpp"

namespace hangfuzz {

// Explains a job that stopped: the first calls that disagree, or else who waits for whom. Empty if the trace
// shows no disagreement, no crash and no call that waits for another rank. The caller adds the choices.
//
// A wait that ends at a rank which is still running, or of which there is no record, is a `timeout`.
[[nodiscard]] std::optional<Finding> diagnose(const Trace& trace);

// Where every host stands: Finding::stuck.
[[nodiscard]] std::vector<RankCall> where_ranks_are(const Trace& trace);

// Whether the finding's waits lead back to a rank that is itself waiting in one of them.
[[nodiscard]] bool waits_in_cycle(const Finding& finding);

}  // namespace hangfuzz
