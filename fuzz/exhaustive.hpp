#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "hangfuzz/fuzz/space.hpp"

namespace hangfuzz::fuzz {

// Runs a plan with its points surveyed, leaving out those that may not be varied. Empty once the budget ends.
using Surveyor = std::function<std::optional<sim::Outcome>(const Plan&)>;

struct Enumeration {
  bool complete = false;
  // Points whose range is too wide to try whole, so that only their boundary values were.
  std::set<std::string> sampled_points{};
};

// Runs every combination of at most `faults` faults, each under every order of the ranks' racing accesses
// and everything that NCCL may do. Every rank is tried: ranks run arbitrary code, so no symmetry among them
// is certain. It does not go on to more faults once fewer have given a finding.
Enumeration enumerate(int world_size, int faults, const Surveyor& run);

}  // namespace hangfuzz::fuzz
