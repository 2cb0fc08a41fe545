#include "hangfuzz/sim/scheduler.hpp"

#include <algorithm>
#include <bit>
#include <exception>

#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::sim {
namespace {

// As much as a real rank's main thread has, until the page tables for that would cost too much.
std::size_t stack_size_for(int world_size) { return std::size_t{world_size <= 4096 ? 8192U : 256U} << 10U; }

thread_local Scheduler* unwinding_scheduler = nullptr;

}  // namespace

Scheduler::Scheduler(std::function<void(int)> body) : body_(std::move(body)) {}

Scheduler::~Scheduler() = default;

void Scheduler::start(int world_size, std::uint64_t order, Heartbeat& heartbeat) {
  if (!stacks_ || stacks_->stack_size() != stack_size_for(world_size)) {
    threads_.clear();
    stacks_ = std::make_unique<StackArena>(stack_size_for(world_size));
  }
  if (std::ssize(threads_) < world_size) threads_.resize(world_size);
  mask_ = std::bit_ceil(static_cast<std::size_t>(world_size)) - 1;
  ready_.resize(mask_ + 1);
  front_ = ready_count_ = 0;
  alarms_.clear();
  order_ = random_ = order;
  now_ = 0;
  world_size_ = world_size;
  halted_ = unwinding_ = false;
  heartbeat_ = &heartbeat;
  for (int rank = 0; rank < world_size; ++rank) {
    Thread& thread = threads_[rank];
    if (!thread.fiber) thread.fiber = std::make_unique<Fiber>(stacks_->take(), [this, rank] { serve(rank); });
    thread.suspended = true;
    wake(rank);
  }
}

void Scheduler::serve(int rank) {
  for (;;) {
    threads_[rank].live = true;
    body_(rank);
    threads_[rank].live = false;
    switch_to(halted_ ? no_rank : pick());
  }
}

// The next rank to run, or no_rank if none can.
int Scheduler::pick() {
  if (ready_count_ == 0) return no_rank;
  if (order_ == 1) return ready_[(front_ + --ready_count_) & mask_];
  if (order_ != 0) {
    random_ = mix(random_, order_);
    std::swap(ready_[front_ & mask_], ready_[(front_ + (random_ >> 16U) % ready_count_) & mask_]);
  }
  // Among many ranks, each one's stack has left the cache and the TLB by its next turn.
  if (constexpr std::size_t many = 128; --ready_count_ > many) prefetch_upcoming();
  return ready_[front_++ & mask_];
}

void Scheduler::prefetch_upcoming() const {
  const auto upcoming = [&](std::size_t turns) {
    return threads_[ready_[(front_ + turns) & mask_]].fiber.get();
  };
  // A prefetch that misses the TLB stalls like a load, but the misses of a batch overlap.
  if (constexpr std::size_t batch = 16; front_ % batch == 0) {
    for (std::size_t turns = batch; turns < 2 * batch; ++turns) {
      upcoming(turns)->prefetch_pages();
      __builtin_prefetch(upcoming(turns + batch));
    }
  }
  upcoming(2)->prefetch_stack();
}

void Scheduler::switch_to(int rank) {
  Fiber& from = running_ == no_rank ? main_ : *threads_[running_].fiber;
  running_ = rank;
  heartbeat_->rank.store(rank, std::memory_order_relaxed);
  from.switch_to(rank == no_rank ? main_ : *threads_[rank].fiber);
}

void Scheduler::run_until_idle() {
  if (const int rank = pick(); rank != no_rank) switch_to(rank);
}

void Scheduler::suspend() {
  if (!unwinding_) [[likely]] {
    threads_[running_].suspended = true;
    switch_to(pick());
  }
  if (unwinding_) [[unlikely]]
    leave();
}

void Scheduler::suspend_until(double time) {
  alarms_.push_back({time, ++alarms_set_, running_, threads_[running_].wakes});
  std::ranges::push_heap(alarms_, std::greater{});
  suspend();
}

void Scheduler::yield() {
  if (!unwinding_ && ready_count_ != 0) {
    const int next = pick();
    threads_[running_].suspended = true;
    wake(running_);
    switch_to(next);
  }
  if (unwinding_) leave();
}

void Scheduler::halt() {
  halted_ = true;
  if (!unwinding_) switch_to(no_rank);
  leave();
}

std::optional<double> Scheduler::next_alarm() {
  while (!alarms_.empty()) {
    if (alarms_.front().wakes == threads_[alarms_.front().rank].wakes) return alarms_.front().time;
    std::ranges::pop_heap(alarms_, std::greater{});
    alarms_.pop_back();
  }
  return std::nullopt;
}

void Scheduler::ring_alarms() {
  now_ = next_alarm().value_or(now_);
  // Waking a rank makes its alarm stale, so the next look drops it.
  while (next_alarm() == now_) wake(alarms_.front().rank);
}

void Scheduler::leave() {
  // A rank that swallows the exception, or polls in a destructor, would never let go.
  constexpr int max_refusals = 1000;
  if (++refusals_ > max_refusals) abandon();
  if (std::uncaught_exceptions() == 0) throw RunIsOver{};
}

// Leaves the rank's frames as they are for good. A fresh fiber takes its place in the next run.
void Scheduler::abandon() {
  switch_to(no_rank);
  std::abort();
}

void Scheduler::unwind_all() {
  halted_ = unwinding_ = true;
  const auto ranks = std::span{threads_}.first(world_size_);
  if (std::ranges::none_of(ranks, &Thread::live)) return;

  // A rank that is stuck inside a destructor cannot be unwound: the exception ends in std::terminate.
  unwinding_scheduler = this;
  const auto previous = std::set_terminate([] { unwinding_scheduler->abandon(); });
  for (int rank = 0; rank < world_size_; ++rank) {
    Thread& thread = threads_[rank];
    if (!thread.live) continue;
    refusals_ = 0;
    thread.suspended = false;
    ready_count_ = 0;
    switch_to(rank);
    if (thread.live) thread = {};
  }
  std::set_terminate(previous);
}

std::optional<int> Scheduler::overflowed_rank() const {
  for (int rank = 0; rank < world_size_; ++rank) {
    if (!threads_[rank].fiber->stack().intact()) return rank;
  }
  return std::nullopt;
}

}  // namespace hangfuzz::sim
