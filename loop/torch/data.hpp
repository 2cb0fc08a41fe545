// Public: lets the search vary how much data LibTorch's data sets and loaders give. In a plain run, and on
// hardware, they give what they would have.
#pragma once

#include <torch/data/datasets/base.h>
#include <torch/data/iterator.h>

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "hangfuzz/loop/blocks/data.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::libtorch {

namespace detail {

template <class Inner>
class ResizedDataset
    : public torch::data::datasets::BatchDataset<ResizedDataset<Inner>, typename Inner::BatchType> {
 public:
  ResizedDataset(Inner inner, std::size_t real_size, std::size_t size)
      : inner_(std::move(inner)), real_size_(real_size), size_(size) {}

  [[nodiscard]] std::optional<std::size_t> size() const override { return size_; }
  typename Inner::BatchType get_batch(c10::ArrayRef<std::size_t> indices) override {
    std::vector<std::size_t> known = indices.vec();
    for (std::size_t& index : known) {
      if (index >= real_size_ && index < size_) index %= real_size_;  // Extra samples repeat the first ones.
    }
    return inner_.get_batch(known);
  }

 private:
  Inner inner_;
  std::size_t real_size_;
  std::size_t size_;
};

// The point at which a stream may end early.
class StreamEnd {
 public:
  StreamEnd(Rank& rank, std::string_view name, const std::optional<Group>& shared_by, const Site& site);
  StreamEnd(const StreamEnd&) = delete;
  StreamEnd& operator=(const StreamEnd&) = delete;
  ~StreamEnd();

  // Call it with each batch that the stream has, and at its end. Returns whether the pass ends there.
  bool ends(bool has_batch, bool is_first);

 private:
  Rank* rank_;
  Point point_;
  Site site_;
  bool was_read_ = false;
  bool has_ended_ = false;
};

template <class Loader>
class StreamLoader {
 public:
  using Batch = typename Loader::BatchType;
  using Iterator = torch::data::Iterator<Batch>;

  StreamLoader(std::unique_ptr<Loader> loader, Rank& rank, std::string_view name,
               const std::optional<Group>& shared_by, const Site& site)
      : loader_(std::move(loader)), end_(rank, name, shared_by, site) {}

  Iterator begin() {
    auto next = [this, place = loader_->begin(), is_first = true]() mutable -> std::optional<Batch> {
      if (!is_first) ++place;
      if (!end_.ends(place != loader_->end(), std::exchange(is_first, false))) return std::move(*place);
      // A loader does not begin again while its workers are busy.
      while (loader_->options().workers > 0 && place != loader_->end()) ++place;
      return std::nullopt;
    };
    return Iterator{std::make_unique<torch::data::detail::ValidIterator<Batch>>(std::move(next))};
  }
  Iterator end() { return loader_->end(); }

 private:
  std::unique_ptr<Loader> loader_;
  StreamEnd end_;
};

}  // namespace detail

// A whole data set of known size, which the search varies for all ranks at once. Create each name once, and
// give samplers the size() of the result.
template <class Inner>
detail::ResizedDataset<Inner> dataset(Rank& rank, std::string_view name, Inner inner, Site site = {}) {
  const std::optional<std::size_t> size = inner.size();
  if (!size) throw RankError{"dataset: it has no size; give its loader to libtorch::stream instead", site};
  const Dataset varied{rank, name, static_cast<std::int64_t>(*size), site};
  return {std::move(inner), *size, static_cast<std::size_t>(varied.size())};
}

// What make_data_loader gave for data of unknown length, which the search may end early on one rank. The
// members of `shared_by` read the same data.
template <class Loader>
std::unique_ptr<detail::StreamLoader<Loader>> stream(Rank& rank, std::string_view name,
                                                     std::unique_ptr<Loader> loader,
                                                     const std::optional<Group>& shared_by = {},
                                                     Site site = {}) {
  return std::make_unique<detail::StreamLoader<Loader>>(std::move(loader), rank, name, shared_by, site);
}

}  // namespace hangfuzz::libtorch
