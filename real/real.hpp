// Runs a loop on real ranks: one process each, on NCCL or on Gloo.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "hangfuzz/loop/loop.hpp"
#include "hangfuzz/real/launcher.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::real {

struct Options {
  std::optional<double> timeout{};  // Seconds that a call may wait. By default, its group's timeout.
  // For a loop that only states how long its work takes. elapse() then sleeps, and a second of the loop's
  // time, in sleeps, delays and the clock too, lasts this many real seconds.
  std::optional<double> time_scale{};
  bool share_gpus = false;  // Lets several ranks use one GPU: for checks, not for speed.
  std::filesystem::path records = ".hangfuzz/records";  // Where a failed job's records go.
  std::filesystem::path module{};                       // In place of the back end's own.
};

// Throws BadInput if that is more real ranks than one machine is given.
void check_local_ranks(int ranks);

// Forks the plan's ranks on this machine and watches them. The process must have no other threads, and must
// not have used CUDA. After Ctrl-C it ends the ranks and then itself. Throws BadInput.
Result run(const Loop& loop, const Job& job, const Plan& plan, const Options& options = {});

// Makes this process one rank of a job that a launcher started, and returns its exit status. `report` is
// called once per job, in a child of rank 0, and gives the status with which all ranks exit.
int join(const Loop& loop, const Job& job, const Plan& plan, const Options& options, const Launch& launch,
         const std::function<int(Result)>& report);

// How long the ranks wait for each other before the loop begins.
double start_patience(const Job& job, const Options& options);

}  // namespace hangfuzz::real
