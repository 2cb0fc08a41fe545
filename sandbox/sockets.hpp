#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "hangfuzz/sandbox/caller.hpp"
#include "hangfuzz/sandbox/run.hpp"

namespace hangfuzz::sandbox {

// A Unix socket's name that leaves no file behind.
class AbstractAddress {
 public:
  explicit AbstractAddress(const std::string& name)
      : size_{offsetof(sockaddr_un, sun_path) + 1 + name.copy(&address_.sun_path[1], name.size())} {
    address_.sun_family = AF_UNIX;
  }

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  [[nodiscard]] socklen_t size() const { return static_cast<socklen_t>(size_); }

 private:
  sockaddr_un address_{};
  std::size_t size_;
};

// bind(2) and connect(2). A Unix socket with a path is a file too; loader workers make one.
[[nodiscard]] Reply serve_bind(Run& run, const Caller& caller);
[[nodiscard]] Reply serve_connect(Run& run, const Caller& caller);

}  // namespace hangfuzz::sandbox
