#include "hangfuzz/fuzz/interrupt.hpp"

#include <atomic>
#include <chrono>
#include <csignal>
#include <initializer_list>

namespace hangfuzz::fuzz {
namespace {

using Clock = std::chrono::steady_clock;

// One request may come twice: `timeout` signals its child, and then its whole group.
constexpr std::chrono::milliseconds echo{500};

std::atomic<Clock::time_point> first_signal{};

void on_interrupt(int signal) {
  if (!interrupted()) {
    first_signal = Clock::now();
  } else if (Clock::now() - first_signal.load() > echo) {
    static_cast<void>(std::signal(signal, SIG_DFL));
    static_cast<void>(std::raise(signal));
  }
}

}  // namespace

void stop_on_interrupt() {
  struct sigaction action{};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

bool interrupted() { return first_signal.load() != Clock::time_point{}; }

}  // namespace hangfuzz::fuzz
