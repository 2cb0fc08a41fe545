#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz {

// What one rank held, when the job ended, of a value that should be the same on all.
struct ReplicaDigest {
  int rank = 0;
  std::uint64_t digest = 0;
  Site site = Site::unknown();
  std::uint64_t history = 0;  // These two as in detail::Replica.
  std::uint64_t last_calls = 0;
};

// Invariant: replicas are equal. The caller adds the back end, the world size and the choices.
[[nodiscard]] std::optional<Finding> find_divergence(std::string_view name,
                                                     std::span<const ReplicaDigest> replicas);

}  // namespace hangfuzz
