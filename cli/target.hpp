// From the command line to what is run. All throw BadInput.
#pragma once

#include <string>
#include <vector>

#include "hangfuzz/cli/options.hpp"
#include "hangfuzz/fuzz/settings.hpp"

namespace hangfuzz::cli {

Backend parse_backend(const std::string& name);

// Refuses the values that no target could take.
void check_options(const Options& options);

// The loop that a job names.
Loop find_loop(const Job& job);

// `words` is TARGET and its arguments. What the options leave open, the loop's declaration decides.
fuzz::Target make_target(const Options& options, const std::vector<std::string>& words);
// The same for a job that is already settled, as a saved case's is.
fuzz::Target make_target(const Options& options, const Job& job);

// For the commands that run one rank count.
int single_world_size(const Options& options, const fuzz::Target& target);

}  // namespace hangfuzz::cli
