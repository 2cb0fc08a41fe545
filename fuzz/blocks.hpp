#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::fuzz {

// Runs with consecutive numbers, whose plans depend on no run outside them but the plain ones.
struct Block {
  std::uint64_t index = 0;
  std::uint64_t first_run = 0;   // The number of the block's first run.
  std::uint64_t first_plan = 0;  // That run's place among all those after the plain runs.
  std::uint64_t begin = 0;       // From the block's start. Above 0 only after a worker has died in it.
  std::uint64_t end = 0;
  std::vector<int> world_sizes{};
  std::set<std::string> avoided_points{};  // Varying them has made a run endless.
  bool older_order = false;                // See boundary_plans.
};

// Deals out one shard's blocks, in order.
struct Blocks {
  Shard shard{};
  std::uint64_t size = 0;
  std::uint64_t plain_runs = 0;
  std::uint64_t runs = 0;  // Of the whole campaign.

  std::uint64_t begun = 0;
  std::map<std::uint64_t, std::uint64_t> unfinished{};  // Block::begin, by index.

  std::optional<Block> next() {
    const bool is_new = unfinished.empty();
    const auto [index, begin] = is_new ? std::pair{shard.index + begun * shard.count, std::uint64_t{0}}
                                       : std::pair<std::uint64_t, std::uint64_t>{*unfinished.begin()};
    unfinished.erase(index);
    const std::uint64_t before = plain_runs + index * size;
    if (before >= runs) return std::nullopt;
    begun += is_new ? 1 : 0;
    return Block{.index = index,
                 .first_run = before + 1,
                 .first_plan = index * size,
                 .begin = begin,
                 .end = std::min(size, runs - before)};
  }
};

}  // namespace hangfuzz::fuzz
