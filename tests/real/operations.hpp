#pragma once

#include "hangfuzz/loop/loop.hpp"

namespace hangfuzz::testing {

// A loop that makes every operation, in every dtype and reduction, blocking and not, and throws at a wrong
// value. It works the values out itself, so it does not lean on the simulator.
Loop every_operation();

}  // namespace hangfuzz::testing
