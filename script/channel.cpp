#include "hangfuzz/script/channel.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <system_error>
#include <vector>

#include "hangfuzz/script/memory.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/sockets.hpp"

namespace hangfuzz::script {
namespace {

using Length = std::uint32_t;

}  // namespace

Descriptor::Descriptor(int number, std::string_view purpose) : hangfuzz::Descriptor(number) {
  if (number >= 0) return;
  throw Unsupported{fmt::format("cannot make {}: {}", purpose, std::generic_category().message(errno))};
}

Site Message::site() {
  const char* file = intern(text());
  return {file, number<std::uint32_t>()};
}

std::string_view Message::text() {
  const std::size_t end = bytes_.find('\0', read_);
  if (end == std::string::npos) garbled();
  const std::size_t first = std::exchange(read_, end + 1);
  return std::string_view{bytes_}.substr(first, end - first);
}

void Message::garbled() {
  throw Unsupported{"the hangfuzz program and its Python package do not understand each other: reinstall it"};
}

std::pair<Channel, Descriptor> Channel::open(double patience) {
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  Descriptor near{ends[0], "a socket"};
  Descriptor far{ends[1], "a socket"};
  const timeval limit{.tv_sec = 0, .tv_usec = patience > 0 ? std::lround(memory_check_seconds * 1e6) : 0};
  ::setsockopt(near.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  return {Channel{std::move(near), patience}, std::move(far)};
}

void Channel::send(const Message& message, std::span<const int> descriptors) const {
  const auto length = static_cast<Length>(message.bytes().size());
  std::string frame(sizeof length, '\0');
  std::memcpy(frame.data(), &length, sizeof length);
  frame += message.bytes();

  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = send_with_descriptors(socket_.get(), rest, descriptors, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return;
    rest.remove_prefix(static_cast<std::size_t>(sent));
    descriptors = {};
  }
}

std::optional<Message> Channel::receive() {
  for (double waited = 0;;) {
    Length length = 0;
    if (received_.size() >= sizeof length) std::memcpy(&length, received_.data(), sizeof length);
    if (received_.size() >= sizeof length + length) {
      Message message{received_.substr(sizeof length, length)};
      received_.erase(0, sizeof length + length);
      return message;
    }
    if (const auto shortage = patience_ > 0 ? memory_shortage() : std::nullopt) throw Shortage{*shortage};
    std::array<char, 4096> bytes;  // NOLINT(*-member-init): filled by recv.
    const ssize_t count = ::recv(socket_.get(), bytes.data(), bytes.size(), 0);
    if (count > 0) {
      received_.append(bytes.data(), static_cast<std::size_t>(count));
    } else if (count < 0 && errno == EAGAIN) {
      waited += memory_check_seconds;
      if (waited >= patience_) throw Silence{};
    } else if (count == 0 || errno != EINTR) {
      return std::nullopt;
    }
  }
}

void Channel::close() const { ::shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace hangfuzz::script
