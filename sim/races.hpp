#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "hangfuzz/sim/scheduler.hpp"

namespace hangfuzz::sim {

// Ranks that the search holds back at an access to something shared, so that others get there first.
//
// A held rank is let go once another has made an access, and may then be held again. Every order of the
// accesses can be reached that way.
class Races {
 public:
  explicit Races(Scheduler& scheduler) : scheduler_(&scheduler) {}

  void reset() {
    held_.clear();
    accesses_ = 0;
  }
  void count_access() { ++accesses_; }
  [[nodiscard]] std::uint64_t accesses() const { return accesses_; }

  // The rank then suspends itself. It waits for sleeping ranks no later than `deadline`.
  void hold(int rank, double deadline) { held_.push_back({rank, accesses_, deadline}); }

  // Call it when no rank can run. Returns whether it has let any go.
  bool release(std::optional<double> next_alarm) {
    if (held_.empty()) return false;
    const Held& longest = held_.front();
    if (longest.accesses == accesses_ && next_alarm && *next_alarm <= longest.deadline) return false;
    for (const Held& held : held_) scheduler_->wake(held.rank);
    held_.clear();
    return true;
  }

 private:
  struct Held {
    int rank;
    std::uint64_t accesses;
    double deadline;
  };

  Scheduler* scheduler_;
  std::vector<Held> held_;
  std::uint64_t accesses_ = 0;
};

}  // namespace hangfuzz::sim
