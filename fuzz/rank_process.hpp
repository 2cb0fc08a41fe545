#pragma once

#include "hangfuzz/loop/loop.hpp"

namespace hangfuzz::fuzz {

// The same loop, but each simulated rank runs in a fork of its own and forwards its calls. One runs at a
// time, in the order that the fibers would, so all that changes is that they share no memory.
Loop with_a_process_per_rank(const Loop& loop);

}  // namespace hangfuzz::fuzz
