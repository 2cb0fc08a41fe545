// A campaign that Slurm, mpirun or torchrun has started many times over.
#pragma once

#include <functional>

#include "hangfuzz/cli/options.hpp"

namespace hangfuzz::cli {

// Unless --shard is given, sets it from the launcher's variables, and gives the shard's files names of their
// own: result.json becomes result.2-of-8.json. Throws BadInput.
void take_shard_from_launcher(Options& options);

// Returns the command's exit status. A launcher kills the whole job when one process fails, so a shard that
// has failed first waits for those that share its folder of cases.
int run_beside_other_shards(const Options& options, const std::function<int()>& command);

}  // namespace hangfuzz::cli
