#include "hangfuzz/real/signals.hpp"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstring>

namespace hangfuzz::real {
namespace {

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): a handler can reach nothing else.
std::atomic<int> requested{0};
std::atomic<int> faulted{0};
std::atomic<bool> released{false};
std::array<std::byte, std::size_t{1} << 16U> fault_stack;  // The fault may be that the stack is full.
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

void on_request(int signal) { requested = signal; }

void on_fault(int signal) {
  faulted = signal;
  constexpr int nap_ms = 10;
  for (int waited = 0; waited < 15'000 && !released; waited += nap_ms) poll(nullptr, 0, nap_ms);
  die_by(signal);
}

}  // namespace

SignalTrap::SignalTrap(bool faults) {
  requested = 0;
  install(SIGINT, on_request, SA_RESTART | SA_RESETHAND);
  install(SIGTERM, on_request, SA_RESTART);
  install(SIGHUP, on_request, SA_RESTART);
  if (!faults) return;
  const stack_t stack{.ss_sp = fault_stack.data(), .ss_flags = 0, .ss_size = fault_stack.size()};
  stack_t present{};
  if (sigaltstack(nullptr, &present) == 0 && present.ss_flags == SS_DISABLE) sigaltstack(&stack, nullptr);
  for (const int signal : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL}) install(signal, on_fault, SA_ONSTACK);
}

SignalTrap::~SignalTrap() {
  for (const auto& [signal, action] : previous_) sigaction(signal, &action, nullptr);
}

void SignalTrap::install(int signal, void (*handler)(int), int flags) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  previous_.emplace_back(signal, action);
  action = {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(signal, &action, nullptr);
}

int SignalTrap::request() { return requested; }
int SignalTrap::fault() { return faulted; }
void SignalTrap::release_fault() { released = true; }

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name == nullptr ? "signal " + std::to_string(signal) : std::string{"SIG"} + name;
}

void die_by(int signal) {
  static_cast<void>(std::signal(signal, SIG_DFL));
  sigset_t only{};
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  static_cast<void>(std::raise(signal));
  _exit(128 + signal);
}

}  // namespace hangfuzz::real
