#pragma once

#include "hangfuzz/dumps/assemble.hpp"

namespace hangfuzz::dumps {

// Gives collectives the sequence numbers by which they pair. PyTorch's own also count things that the members
// need not do alike: a call that raised, a call on the group's other back end, and in 2.4 a batch of sends.
// Calls that are taken to have raised move to `assembly.raised`.
void number_series(Assembly& assembly);

}  // namespace hangfuzz::dumps
