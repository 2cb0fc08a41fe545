// How NCCL and Gloo differ, as far as the engine is concerned. docs/model.md gives the evidence.
#pragma once

#include <cstddef>
#include <string_view>

#include "hangfuzz/trace/vocabulary.hpp"

namespace hangfuzz::sim {

struct Rules {
  // Of a C++ loop's rule set. A script's groups name their own.
  std::string_view name;
  // Calls are kernels on the GPU's streams and the host runs on. If not, the host waits for each itself.
  bool runs_on_streams;
  // Creating a group blocks until all members do. If not, its first call does.
  bool connects_at_creation;
  // See first_uses.hpp.
  bool connects_on_first_use;
  // A broadcast goes down a binomial tree, and a member needs only its ancestors and its children.
  bool broadcasts_down_a_tree;
  // A sender may finish unmatched while its data fits this many slots of this size.
  std::size_t buffer_slots;
  std::size_t slot_bytes;
};

inline constexpr Rules nccl_rules{.name = "nccl",
                                  .runs_on_streams = true,
                                  .connects_at_creation = false,
                                  .connects_on_first_use = true,
                                  .broadcasts_down_a_tree = false,
                                  .buffer_slots = 8,
                                  .slot_bytes = std::size_t{512} << 10U};

inline constexpr Rules gloo_rules{.name = "gloo",
                                  .runs_on_streams = false,
                                  .connects_at_creation = true,
                                  .connects_on_first_use = false,
                                  .broadcasts_down_a_tree = true,
                                  .buffer_slots = 0,
                                  .slot_bytes = 1};

constexpr const Rules& rules_of(Backend backend) {
  return backend == Backend::nccl ? nccl_rules : gloo_rules;
}

}  // namespace hangfuzz::sim
