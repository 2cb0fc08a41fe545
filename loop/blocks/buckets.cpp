#include "hangfuzz/loop/blocks/buckets.hpp"

#include <algorithm>
#include <numeric>

namespace hangfuzz::detail {

std::vector<Indices> assign_buckets(std::span<const Buffer> tensors, const Indices& order,
                                    BucketLimits limits) {
  struct Open {
    DType dtype;
    Device device;
    std::size_t limit;
    std::size_t bytes = 0;
    Indices members{};
  };
  std::vector<Open> open;
  std::vector<Indices> buckets;
  for (const std::size_t index : order) {
    const Buffer& tensor = tensors[index];
    auto bucket = std::ranges::find_if(open, [&](const Open& other) {
      return other.dtype == tensor.dtype() && other.device == tensor.device();
    });
    if (bucket == open.end()) bucket = open.insert(bucket, {tensor.dtype(), tensor.device(), limits.first});
    bucket->members.push_back(index);
    bucket->bytes += tensor.bytes();
    if (bucket->bytes >= bucket->limit) {
      buckets.push_back(std::move(bucket->members));
      *bucket = {tensor.dtype(), tensor.device(), limits.rest};
    }
  }
  for (Open& bucket : open) {
    if (!bucket.members.empty()) buckets.push_back(std::move(bucket.members));
  }
  return buckets;
}

std::vector<Indices> assign_buckets(std::span<const Buffer> tensors, BucketLimits limits) {
  Indices order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<Indices> buckets = assign_buckets(tensors, order, limits);
  std::ranges::sort(buckets);
  return buckets;
}

Bucket::Bucket(const Rank& rank, std::span<const Buffer> tensors, Indices members, const Site& site)
    : members_(std::move(members)) {
  std::int64_t count = 0;
  bool shape_only = true;
  for (const std::size_t member : members_) {
    offsets_.push_back(count);
    count += tensors[member].count();
    shape_only = shape_only && tensors[member].shape_only();
  }
  const Buffer& first = tensors[members_.front()];
  flat_ = shape_only ? rank.shape_only(count, first.dtype(), first.device(), site)
                     : rank.zeros(count, first.dtype(), first.device(), site);
}

void Bucket::pack(std::size_t slot, const Buffer& tensor, const Site& site) const {
  if (!tensor.shape_only()) flat_.slice(offsets_[slot], tensor.count(), site).copy_from(tensor, site);
}

void Bucket::pack_all(std::span<const Buffer> tensors, const Site& site) const {
  for (std::size_t slot = 0; slot < members_.size(); ++slot) pack(slot, tensors[members_[slot]], site);
}

void Bucket::unpack_all(std::span<const Buffer> tensors, const Site& site) const {
  for (std::size_t slot = 0; slot < members_.size(); ++slot) {
    const Buffer& tensor = tensors[members_[slot]];
    tensor.copy_from(flat_.slice(offsets_[slot], tensor.count(), site), site);
  }
}

void broadcast_coalesced(const Rank& rank, const Group& group, std::span<const Buffer> tensors, int root,
                         const Site& site) {
  constexpr std::size_t limit = std::size_t{250} << 20U;
  constexpr std::size_t max_in_flight = 2;
  std::vector<std::pair<Bucket, Work>> in_flight;
  const auto finish_oldest = [&] {
    in_flight.front().second.wait(site);
    in_flight.front().first.unpack_all(tensors, site);
    in_flight.erase(in_flight.begin());
  };
  for (Indices& members : assign_buckets(tensors, {limit, limit})) {
    if (in_flight.size() == max_in_flight) finish_oldest();
    Bucket bucket{rank, tensors, std::move(members), site};
    bucket.pack_all(tensors, site);
    const Work work = group.async().broadcast(bucket.flat(), root, site);
    in_flight.emplace_back(std::move(bucket), work);
  }
  while (!in_flight.empty()) finish_oldest();
}

}  // namespace hangfuzz::detail
