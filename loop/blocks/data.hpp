// Public: data sets, samplers and loaders. They carry no data, only how much of it each rank gets.
//
// A Dataset's size varies by up to a quarter and one (the kind `data`), and a Stream's length by `stream`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "hangfuzz/loop/rank.hpp"

namespace hangfuzz {

struct Batch {
  std::int64_t index = 0;   // From 0, within the epoch.
  std::int64_t size = 1;    // Samples.
  std::int64_t sample = 0;  // The first sample's place in the data set. Model derives its numbers from it.
  bool last = false;
};

// Which samples one rank takes: `count` of them, from `first` on, `stride` apart.
struct Samples {
  std::int64_t count = 0;
  std::int64_t first = 0;
  std::int64_t stride = 1;
};

// A data set of known size, which the search varies for all ranks at once. Create each name once.
class Dataset {
 public:
  Dataset(Rank& rank, std::string_view name, std::int64_t size, Site site = {});

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] Samples all() const { return {.count = size_}; }
  // The first `count` samples, or all if there are fewer.
  [[nodiscard]] Dataset subset(std::int64_t count) const;
  // Subset(range(index, size, shards)): nothing is padded, so shards may differ in length.
  [[nodiscard]] Samples shard(int index, int shards, Site site = {}) const;

 private:
  std::int64_t size_;
};

enum class Remainder : std::uint8_t { keep, drop };

// Gives every member of the group the same number of samples, by padding or by dropping the remainder.
struct DistributedSampler : Samples {
  DistributedSampler(const Dataset& dataset, const Group& group, Remainder remainder = Remainder::keep,
                     Site site = {});
};

// A range of batches.
class Loader {
 public:
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const Loader& loader, std::int64_t index) : loader_(&loader), index_(index) {}
    Batch operator*() const { return (*loader_)[index_]; }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    Iterator operator++(int) { return {*loader_, index_++}; }
    bool operator==(const Iterator&) const = default;

   private:
    const Loader* loader_ = nullptr;
    std::int64_t index_ = 0;
  };

  Loader(Samples samples, std::int64_t batch_size, Remainder remainder = Remainder::keep, Site site = {});

  // Takes other samples from the next epoch on, as reload_dataloaders_every_n_epochs does.
  void reload(Samples samples) { samples_ = samples; }

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] Batch operator[](std::int64_t index) const;
  [[nodiscard]] Iterator begin() const { return {*this, 0}; }
  [[nodiscard]] Iterator end() const { return {*this, size()}; }

 private:
  Samples samples_;
  std::int64_t batch_size_;
  Remainder remainder_;
};

// An iterable data set: a rank learns its length only by coming to its end, which the search may bring
// forward.
class Stream {
 public:
  // The members of `shared_by` read the same data, as those of a tensor-parallel group do.
  Stream(Rank& rank, std::string_view name, std::int64_t batches, std::optional<Group> shared_by = {},
         Site site = {});

  // One pass over the stream.
  [[nodiscard]] Loader open(Site site = {}) const;

 private:
  Rank* rank_;
  Point point_;
  std::int64_t batches_;
};

}  // namespace hangfuzz
