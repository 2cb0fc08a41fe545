#include "hangfuzz/sim/fiber.hpp"

#include <cxxabi.h>

#include <boost/fiber/context.hpp>
#include <boost/fiber/fiber.hpp>
#include <cstdlib>

#if defined(__SANITIZE_ADDRESS__)
#define HANGFUZZ_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HANGFUZZ_ASAN
#endif
#endif

#ifdef HANGFUZZ_ASAN
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#endif

namespace hangfuzz::sim {
namespace {

// Initial-exec, so that a signal handler can read it.
[[gnu::tls_model("initial-exec")]] thread_local const Stack* current_stack = nullptr;

// Hands Boost a stack that the arena owns.
struct LentStack {
  Stack stack;

  [[nodiscard]] boost::context::stack_context allocate() const {
    boost::context::stack_context lent;
    lent.size = stack.size;
    lent.sp = stack.bottom + stack.size;
    return lent;
  }
  static void deallocate(boost::context::stack_context& /*stack*/) noexcept {}
};

void prefetch(const void* start, std::size_t bytes) {
  constexpr std::size_t line = 64;
  for (std::size_t at = 0; at < bytes; at += line)
    __builtin_prefetch(static_cast<const char*>(start) + at, 1);
  asm volatile("");  // Else GCC sees no effect, and drops the calls.
}

}  // namespace

Fiber::Fiber()
    : context_(boost::fibers::context::active()),
      thread_exceptions_(reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals())) {
#ifdef HANGFUZZ_ASAN
  pthread_attr_t attributes;
  void* bottom = nullptr;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstack(&attributes, &bottom, &stack_.size);
  pthread_attr_destroy(&attributes);
  stack_.bottom = static_cast<std::byte*>(bottom);
#endif
}

Fiber::Fiber(Stack stack, std::function<void()> body)
    : thread_exceptions_(reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals())),
      stack_(stack),
      body_(std::move(body)) {
  boost::fibers::fiber{boost::fibers::launch::dispatch, std::allocator_arg, LentStack{stack},
                       [this] {
                         context_ = boost::fibers::context::active();
                         context_->suspend();
#ifdef HANGFUZZ_ASAN
                         __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
#endif
                         body_();
                         std::abort();
                       }}
      .detach();
  // Else Boost's scheduler would wait for this fiber to end when the thread does.
  context_->detach();
}

Fiber::~Fiber() {  // NOLINT(modernize-use-equals-default): not under AddressSanitizer.
#ifdef HANGFUZZ_ASAN
  if (body_) __asan_unpoison_memory_region(stack_.bottom, stack_.size);
#endif
}

void Fiber::switch_to(Fiber& next) {
  exceptions_ = *thread_exceptions_;
  *thread_exceptions_ = next.exceptions_;
  current_stack = &next.stack_;
  suspended_at_ = static_cast<const char*>(__builtin_frame_address(0));
#ifdef HANGFUZZ_ASAN
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, next.stack_.bottom, next.stack_.size);
  next.context_->resume();
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
#else
  next.context_->resume();
#endif
}

void Fiber::prefetch_stack() const {
  // Boost's saved registers lie just below the frame, and the frames of a call and of the loop above it.
  constexpr std::size_t registers = 128;
  constexpr std::size_t frames = 768;
  if (suspended_at_ != nullptr) prefetch(suspended_at_ - registers, registers + frames);
  prefetch(context_, sizeof(*context_));
}

void Fiber::prefetch_pages() const {
  if (suspended_at_ != nullptr) prefetch(suspended_at_, 1);
  prefetch(context_, 1);
}

const Stack* Fiber::running_stack() { return current_stack; }

}  // namespace hangfuzz::sim
