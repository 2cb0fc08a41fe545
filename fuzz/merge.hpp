#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::fuzz {

struct ShardResult {
  std::string name;  // For errors.
  Result result;
};

// The result that one process would have come to. A missing shard makes it inconclusive. The findings' cases
// are saved in `cases`, since the shards may have run elsewhere. Throws BadInput unless all are of one
// campaign.
Result merge_shards(std::span<const ShardResult> shards, const std::filesystem::path& cases);

}  // namespace hangfuzz::fuzz
