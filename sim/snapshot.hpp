#pragma once

#include "hangfuzz/sim/engine.hpp"
#include "hangfuzz/trace/record.hpp"

namespace hangfuzz::sim {

// The record of a run that has stopped, and whose ranks have not been unwound yet.
Trace snapshot(Engine& engine);

}  // namespace hangfuzz::sim
