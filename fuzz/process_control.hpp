#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/fuzz/worker.hpp"

namespace hangfuzz::fuzz {

// Simulated C++ ranks share one process, and real ones do not. A campaign makes one plain run with a process
// for each rank, to see whether the loop can tell.
class ProcessControl {
 public:
  ProcessControl(const Target& target, std::vector<std::string>& notes)
      : target_(&target), notes_(&notes), is_due_(!target.loop.external) {}

  // Call it with each plain run that could be judged. Gives an inconclusive finding if the loop can tell.
  std::optional<Finding> check(const Plan& plan, const Report& on_fibers);

 private:
  const Target* target_;
  std::vector<std::string>* notes_;
  bool is_due_;
};

}  // namespace hangfuzz::fuzz
