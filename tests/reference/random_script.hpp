#pragma once

#include <cstdint>

#include "reference/script.hpp"

namespace hangfuzz::reference {

// Two or three ranks that make a few calls in one order, and then up to three edits, most of which apply only
// when variation points fire or a race goes one way. An edit may or may not do harm.
Script random_script(std::uint64_t seed);

}  // namespace hangfuzz::reference
