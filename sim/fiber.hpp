#pragma once

#include <cstddef>
#include <functional>

#include "hangfuzz/sim/stacks.hpp"

namespace boost::fibers {
class context;
}

namespace hangfuzz::sim {

// A Boost fiber that is resumed directly, outside Boost's scheduler, and never ends: the simulator reuses it
// run after run, and drops its stack at the last.
class Fiber {
 public:
  // The calling thread's own context.
  Fiber();
  // `body` starts at the first switch to this fiber, and must not return.
  Fiber(Stack stack, std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Call it on the running fiber. It returns when another switches back.
  void switch_to(Fiber& next);

  // Starts to load what a switch to this fiber will touch first.
  void prefetch_stack() const;
  // The same for just one line in each of its pages, to get them into the TLB.
  void prefetch_pages() const;

  [[nodiscard]] const Stack& stack() const { return stack_; }
  // Null on a thread that runs no fibers. Safe in a signal handler.
  static const Stack* running_stack();

 private:
  // The C++ runtime keeps these per thread and Boost does not swap them, but ranks block in catch blocks.
  struct ExceptionState {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  boost::fibers::context* context_ = nullptr;
  ExceptionState* thread_exceptions_;
  ExceptionState exceptions_;
  const char* suspended_at_ = nullptr;  // Its innermost frame.
  Stack stack_;
  std::function<void()> body_;
};

}  // namespace hangfuzz::sim
