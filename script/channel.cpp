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

namespace hangfuzz::script {
namespace {

using Length = std::uint32_t;

}  // namespace

Descriptor::Descriptor(int number, std::string_view purpose) : hangfuzz::Descriptor(number) {
  if (number >= 0) return;
  throw Unsupported{fmt::format("cannot make {}: {}", purpose, std::generic_category().message(errno))};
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

  iovec rest{.iov_base = frame.data(), .iov_len = frame.size()};
  msghdr header{};
  header.msg_iov = &rest;
  header.msg_iovlen = 1;
  std::vector<char> attachment(descriptors.empty() ? 0 : CMSG_SPACE(descriptors.size_bytes()));
  if (!descriptors.empty()) {
    header.msg_control = attachment.data();
    header.msg_controllen = attachment.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  while (rest.iov_len > 0) {
    const ssize_t sent = ::sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return;
    rest = {static_cast<char*>(rest.iov_base) + sent, rest.iov_len - static_cast<std::size_t>(sent)};
    header.msg_control = nullptr;
    header.msg_controllen = 0;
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
