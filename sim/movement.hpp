// What each op does to the values.
#pragma once

#include <cstddef>
#include <vector>

#include "hangfuzz/sim/operation.hpp"

namespace hangfuzz::sim {

class Mover {
 public:
  // Fills the outputs of all members that still have one. All have started, and agree.
  void move_all(const Meeting& meeting);
  // Fills one member's output of a broadcast or a scatter ahead of the others, and lets go of it.
  void deliver(const Meeting& meeting, int member);
  // Replaces the input with a private copy, so that its rank may change the buffer.
  static void detach_input(Operation& operation);

  // Whether an output with values has had to come from a shape-only input.
  [[nodiscard]] bool lacked_values() const { return lacked_values_; }
  void reset() { lacked_values_ = false; }

 private:
  void transfer(const Region& source, std::size_t from, const Region& destination, std::size_t to,
                std::size_t bytes);
  bool has_inputs(const Meeting& meeting);
  void reduce(const Meeting& meeting);
  void gather(const Meeting& meeting);
  void exchange(const Meeting& meeting);

  std::vector<std::byte> scratch_;
  bool lacked_values_ = false;
};

int root_of(const Meeting& meeting);

// Invariant: in an all_to_all, each member expects from each other what that one sends it. Where that fails,
// the two calls get those counts, and so disagree in the record like any others.
bool check_splits(const Meeting& meeting);

}  // namespace hangfuzz::sim
