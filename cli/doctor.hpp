#pragma once

#include "hangfuzz/cli/options.hpp"

namespace hangfuzz::cli {

// Says what is installed, and what that allows. Returns the exit status, which is 0 whatever is missing.
int doctor_command(const Options& options);

}  // namespace hangfuzz::cli
