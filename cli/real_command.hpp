// `real` and `replay --real`. Each returns the exit status.
#pragma once

#include "hangfuzz/cli/options.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::cli {

int real_command(const Options& options);
int replay_on_real_ranks(const Case& saved, const Options& options);

}  // namespace hangfuzz::cli
