#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace hangfuzz::sim {

// Objects that are reused with whatever capacity they had, so that the hot path never allocates.
// T has `bool live` and `void clear()`.
template <class T>
class Pool {
 public:
  T& take() {
    if (free_.empty()) [[unlikely]]
      add_item();
    T& item = *free_.back();
    free_.pop_back();
    item.live = true;
    return item;
  }

  void release(T& item) {
    item.clear();
    item.live = false;
    free_.push_back(&item);
  }

  template <class Visitor>
  void for_each_live(const Visitor& visit) {
    if (live_count() == 0) return;
    for (std::vector<T>& slab : slabs_) {
      for (T& item : slab) {
        if (item.live) visit(item);
      }
    }
  }

  void release_all() {
    for_each_live([this](T& item) { release(item); });
  }

  [[nodiscard]] std::size_t live_count() const { return size_ - free_.size(); }

 private:
  void add_item() {
    if (slabs_.empty() || slabs_.back().size() == slabs_.back().capacity())
      slabs_.emplace_back().reserve(std::clamp<std::size_t>(size_, 16, 16'384));
    free_.push_back(&slabs_.back().emplace_back());
    ++size_;
  }

  // Side by side, since items that are taken in turn are also used in turn. No slab ever grows, so none
  // moves.
  std::vector<std::vector<T>> slabs_;
  std::size_t size_ = 0;
  std::vector<T*> free_;
};

}  // namespace hangfuzz::sim
