#include "hangfuzz/loop/blocks/data.hpp"

#include <algorithm>

#include "hangfuzz/loop/blocks/support.hpp"

namespace hangfuzz {
namespace {

constexpr Point dataset_size{.name = "data.size",
                             .kind = "data",
                             .scope = Scope::shared,
                             .story = "the data set '{name}' has {value} samples instead of {real}",
                             .assumption = "this data set can have another size"};
constexpr Point stream_length{
    .name = "stream.length",
    .kind = "stream",
    .story = "rank {rank}'s stream '{name}' ends after {value} of {real} batches in pass {occurrence}",
    .assumption = "this stream can end early"};

std::int64_t divide_up(std::int64_t count, std::int64_t divisor) { return (count + divisor - 1) / divisor; }

}  // namespace

Dataset::Dataset(Rank& rank, std::string_view name, std::int64_t size, Site site)
    : size_(rank.vary(detail::point_for(dataset_size, name),
                      detail::at_least(1, size, "a data set's size", site), size - (size / 4),
                      size + (size / 4) + 1, site)) {}

Dataset Dataset::subset(std::int64_t count) const {
  Dataset part = *this;
  part.size_ = std::clamp<std::int64_t>(count, 0, size_);
  return part;
}

Samples Dataset::shard(int index, int shards, Site site) const {
  detail::at_least(0, index, "a shard's index", site);
  detail::at_least(std::int64_t{index} + 1, shards, "the number of shards", site);
  return {
      .count = divide_up(std::max<std::int64_t>(size_ - index, 0), shards), .first = index, .stride = shards};
}

DistributedSampler::DistributedSampler(const Dataset& dataset, const Group& group, Remainder remainder,
                                       Site site) {
  stride = detail::own_group(group, "DistributedSampler", site).size();
  first = group.rank();
  count = remainder == Remainder::drop ? dataset.size() / stride : divide_up(dataset.size(), stride);
}

Loader::Loader(Samples samples, std::int64_t batch_size, Remainder remainder, Site site)
    : samples_(samples),
      batch_size_(detail::at_least(1, batch_size, "the batch size", site)),
      remainder_(remainder) {}

std::int64_t Loader::size() const {
  const std::int64_t count = std::max<std::int64_t>(samples_.count, 0);
  return remainder_ == Remainder::drop ? count / batch_size_ : divide_up(count, batch_size_);
}

Batch Loader::operator[](std::int64_t index) const {
  const std::int64_t taken = index * batch_size_;
  return {.index = index,
          .size = std::min(batch_size_, samples_.count - taken),
          .sample = samples_.first + (taken * samples_.stride),
          .last = index + 1 == size()};
}

Stream::Stream(Rank& rank, std::string_view name, std::int64_t batches, std::optional<Group> shared_by,
               Site site)
    : rank_(&rank),
      point_(detail::point_for(stream_length, name)),
      batches_(detail::at_least(0, batches, "a stream's length", site)) {
  point_.owner =
      shared_by ? std::ranges::min(detail::own_group(*shared_by, "Stream", site).members()) : rank.id();
}

Loader Stream::open(Site site) const {
  const std::int64_t length =
      rank_->vary(point_, batches_, std::min<std::int64_t>(1, batches_), batches_, site);
  return {{.count = length, .first = point_.owner, .stride = rank_->world_size()}, 1};
}

}  // namespace hangfuzz
