#include "hangfuzz/real/socket.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <system_error>
#include <vector>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/sockets.hpp"

namespace hangfuzz::real {
namespace {

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

std::string last_error() { return std::generic_category().message(errno); }

template <class T>
void set_option(const Descriptor& socket, int level, int name, const T& value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

Address local_address(const std::string& name) {
  const AbstractAddress local{name};
  Address address{.size = local.size()};
  std::memcpy(&address.storage, local.get(), local.size());
  return address;
}

// With `any`, the wildcard of each family that the host has.
std::vector<Address> resolve(const Endpoint& endpoint, bool any, std::string& problem) {
  if (endpoint.host.empty()) return {local_address(endpoint.local_name)};
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &wanted, &found);
  if (error != 0) {
    problem = gai_strerror(error);
    return {};
  }
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    Address& address = addresses.emplace_back();
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
    address.size = entry->ai_addrlen;
    if (any && entry->ai_family == AF_INET) reinterpret_cast<sockaddr_in*>(address.get())->sin_addr = {};
    if (any && entry->ai_family == AF_INET6) reinterpret_cast<sockaddr_in6*>(address.get())->sin6_addr = {};
  }
  freeaddrinfo(found);
  return addresses;
}

bool is_loopback(const std::string& host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

// Anyone on the machine can reach an abstract socket, so both ends look at who the other is.
bool admit(const Descriptor& socket, int family) {
  if (family != AF_UNIX) {
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    return true;
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

std::string numeric(const Descriptor& socket, decltype(&getsockname) ask) {
  Address address;
  std::array<char, NI_MAXHOST> text{};
  if (ask(socket.get(), address.get(), &address.size) != 0 || address.storage.ss_family == AF_UNIX ||
      getnameinfo(address.get(), address.size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return "";
  }
  std::string host = text.data();
  if (constexpr std::string_view mapped = "::ffff:"; host.starts_with(mapped)) host.erase(0, mapped.size());
  return is_loopback(host) ? "" : host;
}

}  // namespace

std::string to_string(const Endpoint& endpoint) {
  if (endpoint.host.empty()) return fmt::format("the local socket '{}'", endpoint.local_name);
  return fmt::format("{}:{}", endpoint.host, endpoint.port);
}

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Unsupported{fmt::format("cannot make a socket for a rank: {}", last_error())};
  }
  return {Descriptor{ends[0]}, Descriptor{ends[1]}};
}

Descriptor listen_at(const Endpoint& endpoint) {
  std::string problem;
  // A machine's own name often resolves to loopback there, so binding to what it resolves to is not enough.
  for (Address& address : resolve(endpoint, !is_loopback(endpoint.host), problem)) {
    Descriptor listener{socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(listener.get(), address.get(), address.size) == 0 && listen(listener.get(), SOMAXCONN) == 0) {
      return listener;
    }
    problem = last_error();
    if (errno == EADDRINUSE) break;
  }
  throw BadInput{fmt::format("rank 0 cannot listen at {}: {}; HANGFUZZ_PORT chooses another",
                             to_string(endpoint), problem)};
}

Descriptor accept_from(const Descriptor& listener) {
  Address address;
  Descriptor accepted{accept4(listener.get(), address.get(), &address.size, SOCK_CLOEXEC)};
  return accepted.is_open() && admit(accepted, address.storage.ss_family) ? std::move(accepted)
                                                                          : Descriptor{};
}

Descriptor connect_to(const Endpoint& endpoint, std::string& problem) {
  for (Address& address : resolve(endpoint, false, problem)) {
    Descriptor connection{socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    set_option(connection, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = 5, .tv_usec = 0});  // Bounds connect().
    if (connect(connection.get(), address.get(), address.size) != 0) {
      problem = last_error();
    } else if (!admit(connection, address.storage.ss_family)) {
      problem = "it belongs to another user";
    } else {
      return connection;
    }
  }
  return Descriptor{};
}

std::string own_address(const Descriptor& socket) { return numeric(socket, &getsockname); }
std::string peer_address(const Descriptor& socket) { return numeric(socket, &getpeername); }

}  // namespace hangfuzz::real
