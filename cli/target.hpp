// From the command line to what is run. All throw BadInput.
#pragma once

#include <string>
#include <vector>

#include "hangfuzz/cli/options.hpp"
#include "hangfuzz/fuzz/settings.hpp"
#include "hangfuzz/script/script.hpp"

namespace hangfuzz::cli {

// A job, with all that has been found out about how it starts.
struct Subject {
  Job job{};
  script::Settings script{};
  std::vector<int> world_sizes{};  // Empty if the options or the loop decide.
  bool takes_size_from_line = false;
};

Backend parse_backend(const std::string& name);

// Refuses the values that no target could take.
void check_options(const Options& options);

// The loop that a job names.
Loop find_loop(const Job& job);

bool is_loop(const std::string& word);

// Whether TARGET is a script or a launch line, and not a loop. `after_dashes` says that `--` came before it.
bool is_python_target(const std::string& word, bool after_dashes);

// `words` is TARGET and its arguments. A launch line is run, up to where it starts its ranks.
Subject make_subject(const Options& options, const std::vector<std::string>& words,
                     script::Settings settings);
// The same for a job that is already settled, as a saved case's is.
Subject make_subject(const Options& options, const Job& job);

// What the options leave open, the loop's declaration decides.
fuzz::Target make_target(const Options& options, const Subject& subject);

// For the commands that run one rank count.
int single_world_size(const Options& options, const fuzz::Target& target);

}  // namespace hangfuzz::cli
