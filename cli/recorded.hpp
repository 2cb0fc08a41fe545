// The commands that run nothing, and read what an earlier job left.
#pragma once

#include "hangfuzz/cli/options.hpp"

namespace hangfuzz::cli {

int diagnose_command(const Options& options);
int report_command(const Options& options);
int merge_command(const Options& options);

}  // namespace hangfuzz::cli
