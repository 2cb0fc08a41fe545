#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <set>
#include <string>

#include "hangfuzz/sandbox/caller.hpp"
#include "hangfuzz/sandbox/run.hpp"

namespace hangfuzz::sandbox {

// A sendmsg with just these flags passes the filter, or a guest could not hand over the filter's listener.
inline constexpr std::uint32_t handover_flags = MSG_DONTROUTE | MSG_EOR | MSG_NOSIGNAL;

// What becomes of a call that would reach beyond this machine's loopback.
class Perimeter {
 public:
  Perimeter() = default;  // Lets everything pass unnoticed.
  // From a guest's words: whether to refuse, the signal that tells a rank, and the ports of local proxies.
  explicit Perimeter(const std::string& words);

  // Lists such a call in `run.destinations`, signals its rank, and throws if it is refused.
  void check(Run& run, const Caller& caller, int syscall) const;

 private:
  void check_address(Run& run, const Caller& caller, Address address, std::size_t size) const;

  bool refuses_ = false;
  int signal_ = 0;
  std::set<std::uint16_t> proxy_ports_;
};

}  // namespace hangfuzz::sandbox
