#include "hangfuzz/fuzz/packet.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "hangfuzz/fuzz/child.hpp"

namespace hangfuzz::fuzz {
namespace {

bool receive_exactly(int socket, void* into, std::size_t size) {
  for (std::size_t got = 0; got < size;) {
    const ssize_t more = recv(socket, static_cast<char*>(into) + got, size - got, 0);
    if (more == 0 || (more < 0 && errno != EINTR)) return false;
    got += std::max<ssize_t>(more, 0);
  }
  return true;
}

}  // namespace

std::optional<Packet> Packet::receive(int socket) {
  Packet packet;
  packet.has_come_ = true;
  std::size_t size = 0;
  if (!receive_exactly(socket, &size, sizeof size)) return std::nullopt;
  packet.bytes_.resize(size);
  if (!receive_exactly(socket, packet.bytes_.data(), size)) return std::nullopt;
  return packet;
}

void Packet::send(int socket) const {
  Packet framed;
  framed.put(bytes_.size());
  framed.bytes_ += bytes_;
  send_all(socket, framed.bytes_);
}

void Packet::code(std::string& text) {
  std::size_t size = text.size();
  code(size);
  if (has_come_) {
    text.assign(take_bytes(size), size);
  } else {
    bytes_ += text;
  }
}

void Packet::code(std::optional<std::string>& text) {
  bool is_set = text.has_value();
  code(is_set);
  if (is_set) code(has_come_ ? text.emplace() : *text);
}

void Packet::code(std::string_view& text) {
  std::string copy{text};
  code(copy);
  if (has_come_) text = intern(copy);
}

void Packet::code(Site& site) {
  for (const char** field : {&site.file, &site.origin, &site.frames, &site.library}) {
    std::string_view text{*field};
    code(text);
    *field = text.data();
  }
  code(site.line);
}

void Packet::code(Call& call) {
  code<Call>(call);
  if (has_come_) call.site = Site::unknown();
  code(call.site);
}

void Packet::code(Point& point) {
  for (std::string_view* text : {&point.name, &point.kind, &point.story, &point.assumption}) code(*text);
  code(point.scope);
  code(point.owner);
}

void Packet::code(detail::GroupSpec& spec) {
  code(spec.name);
  code(spec.members);
  code(spec.backend);
  code(spec.timeout);
  code(spec.bound_device);
  code(spec.has_pair_communicators);
  code(spec.split_timeout);
}

void Packet::code(detail::Replica& replica) {
  code(replica.name);
  code(replica.group);
  code(replica.digest);
  code(replica.site);
}

}  // namespace hangfuzz::fuzz
