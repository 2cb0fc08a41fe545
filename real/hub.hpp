// The one process that sees all ranks: the launcher, or else a child of rank 0, which survives it.
// It holds the job's store, and reports a rank's death or an asynchronous NCCL error at once. Calls that
// disagreed but finished are reported at the end, if they are still in the record: a rank's last 2,048,
// falling to 64 in a large job. A finished Gloo rank keeps its connections, so its peers wait for it and do
// not raise.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "hangfuzz/real/switchboard.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::real {

struct HubSettings {
  Job job{};
  double start_patience = 0;
  std::filesystem::path records{};
  // Why a rank's link has closed, in the words that follow "rank 2 crashed:".
  std::function<std::string(int rank)> explain_loss{};
};

struct Ending {
  Result result{};
  int signal = 0;  // If the job was interrupted. The result then has only a note.
};

// Starts the job and watches it until it has finished or failed. The ranks still await their dismissal.
// Throws BadInput if a rank did.
Ending watch_job(Switchboard& board, const HubSettings& settings);

}  // namespace hangfuzz::real
