#pragma once

#include "hangfuzz/trace/rank_set.hpp"
#include "hangfuzz/trace/record.hpp"

namespace hangfuzz::dumps {

// Gives sends and receives the sequence numbers by which they pair, which dumps do not record. One whose
// partner cannot be told keeps 0, and is compared with nothing.
void number_channels(Trace& trace, const RankSet& wrapped);

}  // namespace hangfuzz::dumps
