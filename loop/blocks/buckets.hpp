// Not public: tensors packed into flat buffers, as PyTorch's reducer and coalesced broadcast pack them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "hangfuzz/loop/rank.hpp"

namespace hangfuzz::detail {

using Indices = std::vector<std::size_t>;

struct BucketLimits {
  std::size_t first;  // Bytes.
  std::size_t rest;
};

// Takes the tensors in `order`. Each dtype and device fills buckets of its own, and a bucket is closed by the
// tensor that brings it to its limit.
std::vector<Indices> assign_buckets(std::span<const Buffer> tensors, const Indices& order,
                                    BucketLimits limits);
// The same, for the tensors in their own order. The buckets are sorted by their first tensor.
std::vector<Indices> assign_buckets(std::span<const Buffer> tensors, BucketLimits limits);

// One flat buffer with a slot for each of its members. It is shape-only if they all are.
class Bucket {
 public:
  Bucket(const Rank& rank, std::span<const Buffer> tensors, Indices members, const Site& site);

  [[nodiscard]] const Buffer& flat() const { return flat_; }
  [[nodiscard]] const Indices& members() const { return members_; }
  // `slot` is a place in members(). Neither copy blocks the host.
  void pack(std::size_t slot, const Buffer& tensor, const Site& site) const;
  void pack_all(std::span<const Buffer> tensors, const Site& site) const;
  void unpack_all(std::span<const Buffer> tensors, const Site& site) const;

 private:
  Indices members_;
  std::vector<std::int64_t> offsets_;
  Buffer flat_;
};

// One broadcast for each dtype and each 250 MiB. `root` is a global rank.
void broadcast_coalesced(const Rank& rank, const Group& group, std::span<const Buffer> tensors, int root,
                         const Site& site);

}  // namespace hangfuzz::detail
