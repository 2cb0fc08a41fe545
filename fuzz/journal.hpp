#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "hangfuzz/sim/simulator.hpp"

namespace hangfuzz::fuzz {

// What a worker is doing and has done, in memory that it shares with its parent: the worker may die at any
// moment, and a message for each run would cost more than a short run does.
struct Journal {
  static constexpr std::size_t max_points = 4096;
  struct PointCounts {
    std::uint64_t reached;
    std::uint64_t varied;
  };
  struct Unmap {
    void operator()(Journal* journal) const;
  };

  static std::unique_ptr<Journal, Unmap> create();

  void begin_run(std::uint64_t number, const Plan& plan);
  [[nodiscard]] Plan current_plan() const;

  sim::Heartbeat heartbeat;
  std::atomic<bool> stop;           // Set by the parent: end the block after this run.
  std::atomic<bool> has_tried_all;  // Set by the worker.
  // Of the counted runs that have ended.
  std::atomic<std::uint64_t> runs;
  std::atomic<std::uint64_t> calls;
  std::uint64_t trace_hash;
  std::uint64_t handled_errors;
  std::uint64_t rejoined;
  std::array<PointCounts, max_points> points;  // In the order in which the worker announced them.

  std::uint64_t current_run;  // 0 for one that is not counted.
  std::size_t plan_size;
  std::array<char, std::size_t{1} << 16U> plan_bytes;
};

// A run's share of the campaign's hash. Shares add up, so neither order nor division changes the total.
std::uint64_t hash_share(std::uint64_t number, std::uint64_t hash);

}  // namespace hangfuzz::fuzz
