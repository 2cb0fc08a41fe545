#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "hangfuzz/sim/operation.hpp"
#include "hangfuzz/trace/record.hpp"

namespace hangfuzz::sim {

// Every rank's latest calls. Ranks make their calls of one index in turn, so these lie side by side: a ring
// for each rank would miss the cache and the TLB at every call.
class CallWindow {
 public:
  // `length` calls are kept for each rank.
  void reset(std::size_t world_size, std::size_t length);

  // Each of a rank's calls must be added, in their order.
  void add(const Operation& operation) {
    if (length_ == 0) return;
    const std::size_t row = operation.index % length_;
    if (row == rows_.size()) [[unlikely]]
      rows_.emplace_back(world_size_);
    Kept& kept = rows_[row][operation.rank];
    kept.call = operation.call;
    kept.time = operation.time;
  }

  // For a rank that has made `calls` calls. By rising index, and all marked as completed.
  [[nodiscard]] std::vector<Event> events_of(int rank, std::uint64_t calls) const;

 private:
  struct Kept {
    Call call;
    double time = 0;
  };

  std::size_t world_size_ = 0;
  std::size_t length_ = 0;
  std::vector<std::vector<Kept>> rows_;  // A ring by the call's index, and then by rank.
};

}  // namespace hangfuzz::sim
