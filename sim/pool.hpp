#pragma once

#include <deque>
#include <vector>

namespace hangfuzz::sim {

// Objects that are reused with whatever capacity they had, so that the hot path never allocates.
// T has `bool live` and `void clear()`.
template <class T>
class Pool {
 public:
  T& take() {
    if (free_.empty()) [[unlikely]]
      free_.push_back(&all_.emplace_back());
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
    for (T& item : all_) {
      if (item.live) visit(item);
    }
  }

  void release_all() {
    for_each_live([this](T& item) { release(item); });
  }

  [[nodiscard]] std::size_t live_count() const { return all_.size() - free_.size(); }

 private:
  std::deque<T> all_;
  std::vector<T*> free_;
};

}  // namespace hangfuzz::sim
