#include "hangfuzz/sim/call_window.hpp"

#include <algorithm>

namespace hangfuzz::sim {

void CallWindow::reset(std::size_t world_size, std::size_t length) {
  if (world_size != world_size_) rows_.clear();
  world_size_ = world_size;
  length_ = length;
}

std::vector<Event> CallWindow::events_of(int rank, std::uint64_t calls) const {
  const std::uint64_t count = std::min<std::uint64_t>(calls, length_);
  std::vector<Event> events;
  events.reserve(count);
  for (std::uint64_t index = calls - count; index < calls; ++index) {
    const Kept& kept = rows_[index % length_][rank];
    events.push_back({kept.call, index, kept.time, Progress::completed});
  }
  return events;
}

}  // namespace hangfuzz::sim
