// A random plan has a few faults from a random subset of the kinds, two in the same step, or one on every
// rank. A script's faults stay within 16 steps of each other and of a boundary.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "hangfuzz/fuzz/space.hpp"

namespace hangfuzz::fuzz {

// One block's random plans, from RapidCheck generators. They depend on the seed, the block and what earlier
// runs of the same block showed, and on nothing else.
class RandomPlans {
 public:
  // `plain_runs` must outlive it.
  RandomPlans(std::span<const Space> plain_runs, std::uint64_t seed, std::uint64_t block);
  RandomPlans(const RandomPlans&) = delete;
  RandomPlans& operator=(const RandomPlans&) = delete;
  ~RandomPlans();

  Plan next();
  // Later plans build on this one, which made calls that no other had.
  void steer_towards(Space space);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hangfuzz::fuzz
