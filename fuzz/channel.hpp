#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hangfuzz/trace/descriptor.hpp"

namespace hangfuzz::fuzz {

// Does nothing if the other end is gone.
void send_all(int socket, std::string_view bytes);

// One end of a socket that carries lines of text.
class Channel {
 public:
  explicit Channel(int descriptor) : socket_(descriptor) {}

  void send(std::string line) const { send_all(descriptor(), line += '\n'); }
  // Empty if no whole line has come, which with `wait` means that the other end is gone.
  std::optional<std::string> receive(bool wait);
  [[nodiscard]] int descriptor() const { return socket_.get(); }

 private:
  Descriptor socket_;
  std::string pending_;
  std::size_t searched_ = 0;
};

}  // namespace hangfuzz::fuzz
