#include "hangfuzz/fuzz/channel.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace hangfuzz::fuzz {

void send_all(int socket, std::string_view bytes) {
  for (std::string_view left = bytes; !left.empty();) {
    const ssize_t sent = ::send(socket, left.data(), left.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    left.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::optional<std::string> Channel::receive(bool wait) {
  for (;;) {
    if (const auto end = pending_.find('\n', searched_); end != std::string::npos) {
      std::string line = pending_.substr(0, end);
      pending_.erase(0, end + 1);
      searched_ = 0;
      return line;
    }
    searched_ = pending_.size();
    std::array<char, 1U << 16U> block;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const ssize_t got = recv(descriptor(), block.data(), block.size(), wait ? 0 : MSG_DONTWAIT);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return std::nullopt;
    pending_.append(block.data(), got);
  }
}

}  // namespace hangfuzz::fuzz
