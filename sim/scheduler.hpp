#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "hangfuzz/sim/fiber.hpp"
#include "hangfuzz/sim/simulator.hpp"

namespace hangfuzz::sim {

// Thrown through a stuck rank when its run is over, so that its destructors run. Deliberately not a
// std::exception.
struct RunIsOver {};

// Decides which rank runs, and keeps the virtual clock. Time moves only when no rank can.
//
// Invariant: the same order and the same calls give the same picks.
class Scheduler {
 public:
  // `body` runs a rank from start to end, and must not throw.
  explicit Scheduler(std::function<void(int rank)> body);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  // These are called from outside the ranks. `order` is the value of points::run_order.
  void start(int world_size, std::uint64_t order, Heartbeat& heartbeat);
  void run_until_idle();
  [[nodiscard]] std::optional<double> next_alarm();
  void ring_alarms();
  // Ends the run: every rank that has started and not finished is unwound.
  void unwind_all();
  [[nodiscard]] std::optional<int> overflowed_rank() const;

  // These are called by the running rank. Once the run is over they throw RunIsOver, or return at once while
  // it is on its way up the stack.
  void suspend();
  void suspend_until(double time);
  void yield();
  // Both give up the whole run.
  void halt();
  void halt_after_this_rank() { halted_ = true; }

  void wake(int rank) {
    Thread& thread = threads_[rank];
    if (!thread.suspended) return;
    thread.suspended = false;
    ++thread.wakes;
    ready_[(front_ + ready_count_++) & mask_] = rank;
  }

  [[nodiscard]] double now() const { return now_; }
  [[nodiscard]] bool halted() const { return halted_; }

 private:
  struct Thread {
    std::unique_ptr<Fiber> fiber;
    std::uint64_t wakes = 0;
    bool suspended = false;
    bool live = false;  // Inside the body.
  };
  struct Alarm {
    double time;
    std::uint64_t number;  // Keeps alarms for one time in the order in which they were set.
    int rank;
    std::uint64_t wakes;  // If the rank has woken since, the alarm is stale.
    auto operator<=>(const Alarm&) const = default;
  };

  void serve(int rank);
  int pick();
  void prefetch_upcoming() const;
  void switch_to(int rank);
  void leave();
  [[noreturn]] void abandon();

  std::function<void(int)> body_;
  std::unique_ptr<StackArena> stacks_;
  Fiber main_;
  std::vector<Thread> threads_;
  std::vector<int> ready_;  // A ring.
  std::size_t mask_ = 0;
  std::size_t front_ = 0;
  std::size_t ready_count_ = 0;
  std::vector<Alarm> alarms_;  // A heap, earliest first.
  std::uint64_t alarms_set_ = 0;
  std::uint64_t order_ = 0;
  std::uint64_t random_ = 0;
  double now_ = 0;
  int world_size_ = 0;
  int running_ = no_rank;
  bool halted_ = false;
  bool unwinding_ = false;
  int refusals_ = 0;
  Heartbeat* heartbeat_ = nullptr;
};

}  // namespace hangfuzz::sim
