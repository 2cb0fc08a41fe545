#pragma once

#include <string>
#include <utility>

#include "hangfuzz/trace/descriptor.hpp"

namespace hangfuzz::real {

// Where the hub listens: a TCP port, or without a host a socket that only this user on this machine reaches.
struct Endpoint {
  std::string host{};
  int port = 0;
  std::string local_name{};
};

std::string to_string(const Endpoint& endpoint);

std::pair<Descriptor, Descriptor> socket_pair();
// On loopback if the host is "localhost" or a loopback address. Throws BadInput, naming the cause.
Descriptor listen_at(const Endpoint& endpoint);
// Not open if nobody was waiting after all, or it was another user.
Descriptor accept_from(const Descriptor& listener);
// One attempt. If it fails the result is not open, and `problem` says why.
Descriptor connect_to(const Endpoint& endpoint, std::string& problem);

// The numeric addresses of a connection's two ends. Empty for loopback, and for a local socket.
std::string own_address(const Descriptor& socket);
std::string peer_address(const Descriptor& socket);

}  // namespace hangfuzz::real
