#pragma once

#include "hangfuzz/fuzz/worker.hpp"

namespace hangfuzz::fuzz {

// Tells a crash of the job's own from one that --short-epochs caused, by running the job without it.
class UncutControl {
 public:
  explicit UncutControl(Target target);

  // A crash after a shortened epoch comes back as it is if the uncut job has it too, and else as
  // inconclusive. Any other finding comes back as it is.
  Finding check(Finding finding);

 private:
  Target uncut_;
  Totals totals_;
  Worker worker_{uncut_, totals_};
  Seconds time_left_;  // The uncut job may take days.
};

}  // namespace hangfuzz::fuzz
