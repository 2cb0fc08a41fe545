#include "hangfuzz/loop/blocks/reducer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::detail {

Reducer::Reducer(const Rank& rank, Group group, std::vector<Buffer> gradients, BucketLimits limits,
                 bool find_unused, const Site& site)
    : rank_(&rank),
      group_(group),
      gradients_(std::move(gradients)),
      limits_(limits),
      find_unused_(find_unused),
      places_(gradients_.size()) {
  constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();
  std::vector<Indices> first =
      assign_buckets(gradients_, find_unused ? limits : BucketLimits{unlimited, unlimited});
  std::ranges::reverse(first);  // Gradients come roughly last layer first.
  install(std::move(first), site);
}

void Reducer::install(std::vector<Indices> assignment, const Site& site) {
  buckets_.clear();
  for (Indices& members : assignment) {
    for (std::size_t slot = 0; slot < members.size(); ++slot)
      places_[members[slot]] = {buckets_.size(), slot};
    buckets_.emplace_back(*rank_, gradients_, std::move(members), site);
  }
}

void Reducer::rebuild(const Site& site) {
  if (reducing_) {
    const auto lacking = std::ranges::find(places_, false, &Place::ready) - places_.begin();
    throw RankError{
        fmt::format("Ddp: the last backward gave parameter {} no gradient, so its reduction never "
                    "finished; use every parameter or set find_unused_parameters",
                    lacking),
        site.via(origin::ddp_gradients)};
  }
  if (!wants_rebuild() || ready_order_.empty()) return;
  install(agree(assign_buckets(gradients_, ready_order_, limits_), site.via(origin::ddp_rebuild)), site);
  rebuilt_ = true;
}

std::vector<Indices> Reducer::agree(const std::vector<Indices>& own, const Site& site) const {
  const auto from_first_rank = [&](const std::vector<double>& values) {
    const Buffer buffer = rank_->buffer(values, DType::i32, device(), site);
    group_.broadcast(buffer, group_.global_rank(0), site);
    return buffer.read<std::int32_t>(site);
  };
  // Only a broadcast that was paired with some other one can bring numbers out of range.
  const auto check = [&](bool sound) {
    if (!sound) throw RankError{"Ddp: the buckets that rank 0 sent do not fit this model", site};
  };

  std::vector<double> indices;
  std::vector<double> sizes;
  for (const Indices& members : own) {
    indices.insert(indices.end(), members.begin(), members.end());
    sizes.push_back(static_cast<double>(members.size()));
  }
  indices.push_back(static_cast<double>(own.size()));
  const std::vector<std::int32_t> order = from_first_rank(indices);
  check(order.back() > 0 && order.back() <= std::ssize(gradients_));
  sizes.resize(static_cast<std::size_t>(order.back()));

  std::vector<Indices> agreed;
  auto next = order.begin();
  for (const std::int32_t size : from_first_rank(sizes)) {
    check(size > 0 && size < order.end() - next);
    agreed.emplace_back(next, next + size);
    next += size;
    check(std::ranges::max(agreed.back()) < gradients_.size());
  }
  return agreed;
}

void Reducer::arm(Indices unused) {
  armed_ = true;
  unused_ = find_unused_ ? std::move(unused) : Indices{};
  sent_.clear();
  missing_.clear();
  for (const Bucket& bucket : buckets_) missing_.push_back(bucket.members().size());
  for (Place& place : places_) place.ready = false;
}

void Reducer::gradient_ready(std::size_t parameter, const Buffer& gradient, const Site& site) {
  if (parameter >= places_.size() || gradient.count() != gradients_[parameter].count()) {
    throw RankError{fmt::format("Ddp: there is no parameter {} of {} elements", parameter, gradient.count()),
                    site};
  }
  gradients_[parameter] = gradient;
  places_[parameter].used = true;
  if (!armed_) return;
  for (const std::size_t unused : std::exchange(unused_, {})) mark_ready(unused, site);
  mark_ready(parameter, site);
  if (wants_rebuild()) ready_order_.push_back(parameter);
}

void Reducer::mark_ready(std::size_t parameter, const Site& site) {
  Place& place = places_.at(parameter);
  if (std::exchange(place.ready, true)) {
    throw RankError{fmt::format("Ddp: parameter {} got a gradient twice in one reduction", parameter), site};
  }
  reducing_ = true;
  buckets_[place.bucket].pack(place.slot, gradients_[parameter], site);
  --missing_[place.bucket];
  while (sent_.size() < buckets_.size() && missing_[sent_.size()] == 0) {
    sent_.push_back(reduce(buckets_[sent_.size()], site));
  }
  if (find_unused_ && sent_.size() == buckets_.size()) used_map_ = reduce_used_map(site);
}

void Reducer::finish(const Site& site) {
  if (!reducing_) return;
  for (std::size_t parameter = 0; find_unused_ && parameter < places_.size(); ++parameter) {
    if (!places_[parameter].ready) mark_ready(parameter, site);
  }
  if (sent_.size() < buckets_.size()) return;  // As in PyTorch, it is the next forward that complains.

  const Site here = site.via(origin::ddp_gradients);
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    sent_[bucket].wait(here);
    buckets_[bucket].unpack_all(gradients_, here);
  }
  if (find_unused_) {
    // Only a rank that has left a parameter out needs to know whether the others did too.
    const Site map = site.via(origin::ddp_unused);
    std::ranges::all_of(places_, &Place::used) ? used_map_.wait(map) : used_map_.synchronize(map);
  }
  for (Place& place : places_) place.used = false;
  armed_ = reducing_ = false;
}

void Reducer::shadow(const Site& site) {
  sent_.clear();
  for (const Bucket& bucket : buckets_) {
    bucket.flat().assign(0, site);
    sent_.push_back(reduce(bucket, site));
  }
  for (const Work& work : sent_) work.wait(site.via(origin::ddp_gradients));
  if (find_unused_) reduce_used_map(site).wait(site.via(origin::ddp_unused));
  if (wants_rebuild() && ready_order_.empty()) {
    ready_order_.resize(gradients_.size());
    std::iota(ready_order_.begin(), ready_order_.end(), 0);
  }
}

Work Reducer::reduce(const Bucket& bucket, const Site& site) const {
  return group_.async().all_reduce(bucket.flat(), Reduction::avg, site.via(origin::ddp_gradients));
}

// Its values are not needed: a gradient that no rank made is the average of zeros.
Work Reducer::reduce_used_map(const Site& site) const {
  return group_.async().all_reduce(rank_->shape_only(std::ssize(places_), DType::i32, device(), site),
                                   Reduction::sum, site.via(origin::ddp_unused));
}

}  // namespace hangfuzz::detail
