#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/sim/memory.hpp"

namespace hangfuzz::sim {

// One rank's queued uses of memory that its host has not waited for.
//
// Invariant: of two uses of the same bytes, one of them a write, the later is ordered after the earlier. That
// rests on the rank's waits alone, and not on whether the earlier happens to be over here. What does not fit
// the bounds below is forgotten, which can miss a bug and never invents one.
class OpenAccesses {
 public:
  using Ticket = detail::Ticket;

  struct Use {
    const Buffer* buffer;
    detail::Access access;
    Op op;  // Op::absent for a copy, arithmetic or a kernel.
    const Site* site;
  };

  void clear() { open_.clear(); }
  [[nodiscard]] bool empty() const { return open_.empty(); }

  // Throws RankError if the use breaks the invariant. `stream` is 0 for the host's own.
  void check(const Use& use, int stream) const;
  // The use is over when `end` is reached.
  void add(const Use& use, Ticket end);
  // A stream waits for `awaited` from the place `from` on.
  void order(Ticket from, Ticket awaited);
  // All that the rank does from now on comes after `awaited`.
  void close(Ticket awaited);

 private:
  static constexpr std::size_t max_open = 64;
  static constexpr std::size_t max_streams = 8;

  struct Open {
    Region region;
    detail::Access access;
    Op op;
    Site site;
    std::array<Ticket, max_streams> over_at;  // For each of some streams, the first place that follows it.
    std::size_t streams;

    [[nodiscard]] bool is_over_at(Ticket place) const;
  };

  std::vector<Open> open_;
};

}  // namespace hangfuzz::sim
