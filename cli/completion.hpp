#pragma once

#include "hangfuzz/cli/options.hpp"

namespace hangfuzz::cli {

// Prints a shell's completion script for this program. Returns the exit status.
int completion_command(const Options& options);

}  // namespace hangfuzz::cli
