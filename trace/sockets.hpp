// What Unix sockets need beyond a single call.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace hangfuzz {

// A name that leaves no file behind.
class AbstractAddress {
 public:
  explicit AbstractAddress(const std::string& name);

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  [[nodiscard]] socklen_t size() const { return static_cast<socklen_t>(size_); }

 private:
  sockaddr_un address_{};
  std::size_t size_;
};

// As send(), and the descriptors go with the first byte.
ssize_t send_with_descriptors(int socket, std::string_view bytes, std::span<const int> descriptors,
                              int flags);

}  // namespace hangfuzz
