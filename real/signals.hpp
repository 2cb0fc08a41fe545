// Turns signals into something that a thread can act on.
#pragma once

#include <csignal>
#include <string>
#include <utility>
#include <vector>

namespace hangfuzz::real {

// Catches SIGINT, SIGTERM and SIGHUP, unless they are ignored, for as long as it lives. A second SIGINT ends
// the process. One at a time.
class SignalTrap {
 public:
  // With `faults` it also holds a thread that aborts or faults until release_fault(), for some seconds at
  // most, so that the rank's record gets out before the process dies.
  explicit SignalTrap(bool faults);
  SignalTrap(const SignalTrap&) = delete;
  SignalTrap& operator=(const SignalTrap&) = delete;
  ~SignalTrap();

  // Each is 0 until such a signal has come.
  [[nodiscard]] static int request();
  [[nodiscard]] static int fault();
  static void release_fault();

 private:
  void install(int signal, void (*handler)(int), int flags);

  std::vector<std::pair<int, struct sigaction>> previous_;
};

// "SIGKILL".
std::string signal_name(int signal);

// Ends the process as the signal would have, so that a shell sees it.
[[noreturn]] void die_by(int signal);

}  // namespace hangfuzz::real
