// Tells a rank that has run off its stack from any other segmentation fault.
#include <array>
#include <csignal>

#include "hangfuzz/sim/fiber.hpp"
#include "hangfuzz/sim/simulator.hpp"

namespace hangfuzz::sim {

namespace {

Heartbeat* overflow_heartbeat = nullptr;

void on_segmentation_fault(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  const Stack* stack = Fiber::running_stack();
  if (stack != nullptr && stack->is_overflow(fault->si_addr)) overflow_heartbeat->stack_overflow = true;
  // The handler is one-shot, so this ends the process as the fault would have.
  static_cast<void>(std::raise(SIGSEGV));
}

}  // namespace

void report_stack_overflows_to(Heartbeat& heartbeat) {
  static std::array<std::byte, std::size_t{1} << 16U> handler_stack;
  overflow_heartbeat = &heartbeat;
  const stack_t stack{.ss_sp = handler_stack.data(), .ss_flags = 0, .ss_size = handler_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_sigaction = on_segmentation_fault;
  action.sa_flags = static_cast<int>(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND);
  sigaction(SIGSEGV, &action, nullptr);
}

}  // namespace hangfuzz::sim
