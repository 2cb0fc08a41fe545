#include "hangfuzz/fuzz/interrupt.hpp"

#include <csignal>
#include <initializer_list>

namespace hangfuzz::fuzz {
namespace {

volatile std::sig_atomic_t received = 0;

}  // namespace

void stop_on_interrupt() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { received = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

bool interrupted() { return received != 0; }

}  // namespace hangfuzz::fuzz
