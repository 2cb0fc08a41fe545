// Not public: the part of Ddp that averages gradients, a bucket at a time, while backward runs.
#pragma once

#include <cstddef>
#include <vector>

#include "hangfuzz/loop/blocks/buckets.hpp"

namespace hangfuzz::detail {

class Reducer {
 public:
  Reducer(const Rank& rank, Group group, std::vector<Buffer> gradients, BucketLimits limits, bool find_unused,
          const Site& site);

  // Agrees on buckets in the order of rank 0's first backward, once. Throws if a backward was left
  // unfinished.
  void rebuild(const Site& site);
  // Makes the next backward reduce.
  void arm(Indices unused);
  void gradient_ready(std::size_t parameter, const Buffer& gradient, const Site& site);
  void finish(const Site& site);
  // The calls of one backward, with zeros, for a rank that has run out of data.
  void shadow(const Site& site);

 private:
  struct Place {
    std::size_t bucket = 0;
    std::size_t slot = 0;
    bool ready = false;
    bool used = false;  // Since the last reduction, inside no_sync too.
  };

  [[nodiscard]] bool wants_rebuild() const { return !find_unused_ && !rebuilt_; }
  [[nodiscard]] Device device() const { return gradients_.front().device(); }
  void install(std::vector<Indices> assignment, const Site& site);
  [[nodiscard]] std::vector<Indices> agree(const std::vector<Indices>& own, const Site& site) const;
  void mark_ready(std::size_t parameter, const Site& site);
  [[nodiscard]] Work reduce(const Bucket& bucket, const Site& site) const;
  [[nodiscard]] Work reduce_used_map(const Site& site) const;

  const Rank* rank_;
  Group group_;
  std::vector<Buffer> gradients_;
  BucketLimits limits_;
  bool find_unused_;

  std::vector<Bucket> buckets_;
  std::vector<Place> places_;
  Indices ready_order_;  // Of the backward that the rebuild will follow.
  bool rebuilt_ = false;

  bool armed_ = false;
  bool reducing_ = false;  // A gradient is in, and the reduction has not been finished.
  Indices unused_;
  Indices missing_;         // Per bucket, the gradients that it still lacks.
  std::vector<Work> sent_;  // Buckets are sent strictly in order.
  Work used_map_;
};

}  // namespace hangfuzz::detail
