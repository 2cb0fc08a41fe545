#include "hangfuzz/real/link.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "hangfuzz/trace/number.hpp"

namespace hangfuzz::real {
namespace {

// A message is a sized block: its kind, then a sized block for each field. Sizes are little-endian.
constexpr std::size_t size_bytes = 8;

void append_block(std::string& bytes, std::string_view block) {
  for (std::size_t at = 0; at < size_bytes; ++at)
    bytes.push_back(static_cast<char>(block.size() >> (8 * at)));
  bytes += block;
}

std::size_t announced_size(std::string_view bytes) {
  std::size_t size = 0;
  for (std::size_t at = 0; at < size_bytes; ++at) {
    size |= std::size_t{static_cast<unsigned char>(bytes[at])} << (8 * at);
  }
  return size;
}

std::optional<std::string_view> take_block(std::string_view& bytes) {
  if (bytes.size() < size_bytes || bytes.size() - size_bytes < announced_size(bytes)) return std::nullopt;
  const std::string_view block = bytes.substr(size_bytes, announced_size(bytes));
  bytes.remove_prefix(size_bytes + block.size());
  return block;
}

std::optional<Message> decode(std::string_view body) {
  if (body.empty() || static_cast<Message::Kind>(body.front()) > Message::Kind::stop) return std::nullopt;
  Message message{static_cast<Message::Kind>(body.front())};
  body.remove_prefix(1);
  while (const auto field = take_block(body)) message.fields.emplace_back(*field);
  if (!body.empty()) return std::nullopt;
  return message;
}

// Returns false if the deadline has passed.
bool wait_for(const Descriptor& socket, short events, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  if (left <= 0) return false;
  pollfd watched{socket.get(), events, 0};
  poll(&watched, 1, static_cast<int>(std::min<std::int64_t>(left, 1000)));
  return true;
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

std::optional<std::int64_t> Message::number(std::size_t field) const {
  return field < fields.size() ? parse_number<std::int64_t>(fields[field]) : std::nullopt;
}

void Link::send(const Message& message) {
  std::string body(1, static_cast<char>(message.kind));
  for (const std::string& field : message.fields) append_block(body, field);
  append_block(unsent_, body);
  flush();
}

void Link::flush(Clock::time_point deadline) {
  std::string_view left = unsent_;
  while (!left.empty()) {
    const ssize_t sent = ::send(socket_.get(), left.data(), left.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      left.remove_prefix(static_cast<std::size_t>(sent));
    } else if (!would_block()) {
      left = {};  // The receiving side is where the end of the link is noticed.
    } else if (!wait_for(socket_, POLLOUT, deadline)) {
      break;
    }
  }
  unsent_.erase(0, unsent_.size() - left.size());
}

bool Link::receive_some() {
  if (!is_open()) return false;
  std::array<char, 16384> chunk;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t size = recv(socket_.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
  if (size > 0) received_.append(chunk.data(), static_cast<std::size_t>(size));
  ended_ = size == 0 || (size < 0 && !would_block());
  return size > 0;
}

std::optional<Message> Link::take(std::size_t max_bytes) {
  while (received_.size() < size_bytes || announced_size(received_) <= max_bytes) {
    std::string_view bytes = received_;
    const auto body = take_block(bytes);
    if (!body) {
      if (!receive_some()) return std::nullopt;
      continue;
    }
    auto message = decode(*body);
    if (!message) break;
    received_.erase(0, received_.size() - bytes.size());
    return message;
  }
  received_.clear();
  ended_ = true;
  return std::nullopt;
}

std::optional<Message> Link::await(std::size_t max_bytes, Clock::time_point deadline) {
  auto message = take(max_bytes);
  while (!message && is_open() && wait_for(socket_, POLLIN, deadline)) message = take(max_bytes);
  return message;
}

}  // namespace hangfuzz::real
