// A PyTorch script as a loop: each rank is a Python process, for which a fiber stands in.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/loop/loop.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::script {

// A rank's call, or its error, at which Python's debugger is to start.
struct Breakpoint {
  int rank = 0;
  Call call{};
};

struct Launch;

// How a script is run. Unlike a Job, none of this comes from a saved case.
struct Settings {
  bool sandbox = true;
  bool allow_network = false;
  double patience = 600;  // Seconds that a rank may go without a call. 0 is for ever.
  std::optional<Breakpoint> breakpoint{};
  bool many_runs = false;                  // And their output is not shown, so they may share one start-up.
  std::vector<std::string> environment{};  // "NAME=value".
  std::function<void()> on_wait{};         // Called now and then while a launch line runs.
  std::shared_ptr<const Launch> launch{};  // If the job is one.

  // A plain run whose counted work passes this many seconds throws TooLarge. A single run only says so.
  std::optional<double> allowance{};
  // So does one that fails, if it may be given more ranks, or a model that is not made narrower.
  bool may_grow = false;
  bool may_keep_shapes = false;
};

// Whether a target names a script or a module, and not a loop.
bool is_script(std::string_view target);

// Whether it is a script, a module or a launch line.
bool runs_python(const Job& job);

// Throws BadInput for a script that is not there, or a parameter that scripts do not have.
void check_job(const Job& job);

// How many ranks the script starts itself, if it does. It is run up to that point, with two GPUs to see.
std::optional<int> spawned_ranks(const Job& job, const Settings& settings);

// Python is started when it is first needed, and is kept from run to run.
Loop script_loop(const Job& job, const Settings& settings);

}  // namespace hangfuzz::script
