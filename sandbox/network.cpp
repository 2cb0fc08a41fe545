#include "hangfuzz/sandbox/network.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <sstream>

namespace hangfuzz::sandbox {
namespace {

constexpr std::uint16_t name_service_port = 53;

template <typename Form>
Form address_as(const sockaddr_storage& address) {
  Form form{};
  std::memcpy(&form, &address, sizeof form);
  return form;
}

// The kernel takes the unspecified address to mean loopback.
bool is_loopback(in_addr address) {
  return address.s_addr == INADDR_ANY || ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool is_loopback(const in6_addr& address) {
  if (IN6_IS_ADDR_V4MAPPED(&address)) return is_loopback(in_addr{address.s6_addr32[3]});
  return IN6_IS_ADDR_LOOPBACK(&address) || IN6_IS_ADDR_UNSPECIFIED(&address);
}

// These daemons would ask a name server for the caller. Without them libc reads its files, and asks itself.
bool is_resolver(const sockaddr_un& address) {
  const std::string_view path{address.sun_path, strnlen(address.sun_path, sizeof address.sun_path)};
  return path.ends_with("/io.systemd.Resolve") || path.ends_with("/nscd/socket");
}

// A rank leads a process group, and catches the signal. Its workers do only the latter.
std::optional<pid_t> rank_above(pid_t process, int signal) {
  while (signal != 0 && process > 1 && process != getpid()) {
    const auto caught = static_cast<unsigned long>(status_field(process, "SigCgt", 16));
    if (getpgid(process) == process && ((caught >> static_cast<unsigned>(signal - 1)) & 1U) != 0)
      return process;
    process = static_cast<pid_t>(status_field(process, "PPid"));
  }
  return std::nullopt;
}

}  // namespace

Perimeter::Perimeter(const std::string& words) {
  std::istringstream fields{words};
  fields >> refuses_ >> signal_;
  for (std::uint16_t port = 0; fields >> port;) proxy_ports_.insert(port);
}

void Perimeter::check(Run& run, const Caller& caller, int syscall) const {
  if (signal_ == 0 && !refuses_) return;
  if (syscall == SYS_connect) check_address(run, caller, caller[1], static_cast<socklen_t>(caller[2]));
  if (syscall == SYS_sendto) check_address(run, caller, caller[4], static_cast<socklen_t>(caller[5]));
  if (syscall != SYS_sendmsg && syscall != SYS_sendmmsg) return;
  const unsigned count = syscall == SYS_sendmsg ? 1 : std::min<unsigned>(caller.as_int(2), UIO_MAXIOV);
  for (std::size_t index = 0; index < count; ++index) {
    msghdr message{};
    caller.read(caller[1] + (index * sizeof(mmsghdr)), &message, sizeof message);
    check_address(run, caller, reinterpret_cast<Address>(message.msg_name), message.msg_namelen);
  }
}

void Perimeter::check_address(Run& run, const Caller& caller, Address address, std::size_t size) const {
  if (address == 0) return;
  sockaddr_storage peer{};
  caller.read(address, &peer, std::min(size, sizeof peer));
  if (peer.ss_family == AF_UNIX && refuses_ && is_resolver(address_as<sockaddr_un>(peer))) fail(ECONNREFUSED);
  if (peer.ss_family != AF_INET && peer.ss_family != AF_INET6) return;

  const std::uint16_t port = ntohs(address_as<sockaddr_in>(peer).sin_port);  // In the same place in both.
  const bool is_local = peer.ss_family == AF_INET ? is_loopback(address_as<sockaddr_in>(peer).sin_addr)
                                                  : is_loopback(address_as<sockaddr_in6>(peer).sin6_addr);
  if (is_local && port != name_service_port && !proxy_ports_.contains(port)) return;

  std::array<char, NI_MAXHOST> host{};
  getnameinfo(reinterpret_cast<const sockaddr*>(&peer), sizeof peer, host.data(), host.size(), nullptr, 0,
              NI_NUMERICHOST);
  const std::string destination = std::string{host.data()} + " " + std::to_string(port);
  // The signal may make the call start again, so it is sent once until the rank has asked.
  if (const auto rank = rank_above(caller.process(), signal_);
      rank && run.destinations[*rank].insert(destination).second) {
    kill(*rank, signal_);
  }
  if (refuses_) fail(ENETUNREACH);
}

}  // namespace hangfuzz::sandbox
