#pragma once

#include <chrono>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <thread>

#include "hangfuzz/real/transport.hpp"

namespace hangfuzz::real::gloo {

// Runs jobs one after another, on a thread that exists only while there are some.
class Lane : public std::enable_shared_from_this<Lane> {
 public:
  using Job = std::packaged_task<void()>;

  [[nodiscard]] bool idle() const {
    const std::scoped_lock lock{mutex_};
    return !running_;
  }

  void push(Job job) {
    const std::scoped_lock lock{mutex_};
    jobs_.push_back(std::move(job));
    if (running_) return;
    std::thread{[self = shared_from_this()] { self->work(); }}.detach();
    running_ = true;
  }

 private:
  void work() {
    std::unique_lock lock{mutex_};
    while (!jobs_.empty()) {
      Job job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      job = {};
      lock.lock();
    }
    running_ = false;
  }

  mutable std::mutex mutex_;
  std::deque<Job> jobs_;
  bool running_ = false;
};

class LaneOperation final : public Operation {
 public:
  explicit LaneOperation(std::shared_future<void> end) : end_(std::move(end)) {}

  bool done() override {
    if (end_.wait_for(std::chrono::seconds{0}) != std::future_status::ready) return false;
    synchronize();
    return true;
  }
  void wait() override { synchronize(); }
  void synchronize() override { std::shared_future{end_}.get(); }  // Each thread needs its own copy.

 private:
  const std::shared_future<void> end_;
};

}  // namespace hangfuzz::real::gloo
