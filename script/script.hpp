// A PyTorch script as a loop: each rank is a Python process, for which a fiber stands in.
#pragma once

#include <optional>
#include <string_view>

#include "hangfuzz/loop/loop.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::script {

// A rank's call, or its error, at which Python's debugger is to start.
struct Breakpoint {
  int rank = 0;
  Call call{};
};

// The side of a finding whose data was varied, or else the one with the fewest ranks.
std::optional<Breakpoint> culprit_of(const Finding& finding);

// How a script is run. Unlike a Job, none of this comes from a saved case.
struct Settings {
  bool sandbox = true;
  bool allow_network = false;
  double patience = 600;  // Seconds that a rank may go without a call. 0 is for ever.
  std::optional<Breakpoint> breakpoint{};
  bool many_runs = false;  // And their output is not shown, so they may share one start-up.
};

// Whether a target names a script or a module, and not a loop.
bool is_script(std::string_view target);

// Throws BadInput for a script that is not there, or a parameter that scripts do not have.
void check_job(const Job& job);

// How many ranks the script starts itself, if it does. It is run up to that point, with two GPUs to see.
std::optional<int> spawned_ranks(const Job& job, const Settings& settings);

// Python is started when it is first needed, and is kept from run to run.
Loop script_loop(const Job& job, const Settings& settings);

}  // namespace hangfuzz::script
