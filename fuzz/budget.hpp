#pragma once

#include <cstdint>
#include <limits>

#include "hangfuzz/fuzz/settings.hpp"

namespace hangfuzz::fuzz {

// How much a campaign may do.
struct Budget {
  std::uint64_t runs = std::numeric_limits<std::uint64_t>::max();
  double seconds = std::numeric_limits<double>::infinity();
  std::uint64_t block_size = 0;
  int shrink_probes = 0;  // For each finding.
};

inline Budget budget_of(const Target& target) {
  constexpr std::uint64_t default_runs = 1000;
  const Settings& settings = target.settings;
  // A run takes microseconds or, with outside processes, most of a second.
  Budget budget = target.loop.external ? Budget{.block_size = 10, .shrink_probes = 12}
                                       : Budget{.block_size = 128, .shrink_probes = 500};
  if (settings.runs || settings.seconds) {
    budget.runs = settings.runs.value_or(budget.runs);
    budget.seconds = settings.seconds.value_or(budget.seconds);
  } else if (settings.exhaustive) {
    budget.seconds = settings.default_seconds;
  } else if (target.loop.options.runs != 0) {
    budget.runs = target.loop.options.runs;
  } else {
    budget.runs = default_runs;
    budget.seconds = settings.default_seconds;
  }
  return budget;
}

}  // namespace hangfuzz::fuzz
