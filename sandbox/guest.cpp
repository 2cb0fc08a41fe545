#include "hangfuzz/sandbox/guest.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "hangfuzz/sandbox/filter.hpp"
#include "hangfuzz/sandbox/network.hpp"
#include "hangfuzz/sandbox/sockets.hpp"

namespace hangfuzz::sandbox {
namespace {

std::string next_packet(const Descriptor& connection) {
  std::string packet(std::size_t{8} << 10U, '\0');
  const auto size = checked(TEMP_FAILURE_RETRY(recv(connection.get(), packet.data(), packet.size(), 0)));
  if (size == 0) fail(ECONNRESET);
  packet.resize(static_cast<std::size_t>(size));
  return packet;
}

Descriptor knock_at(const std::string& door) {
  Descriptor connection{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
  const AbstractAddress address{door};
  checked(connect(connection.get(), address.get(), address.size()));
  next_packet(connection);  // The filter, which a fork has already.
  return connection;
}

void hand_over(const Descriptor& connection, const Descriptor& listener) {
  constexpr std::string_view open_network = "0";
  checked(send_with_descriptors(connection.get(), open_network, std::array{listener.get()}, handover_flags));
}

}  // namespace

Guest::Guest(const Supervisor& supervisor) : door_{supervisor.door()}, activity_{&supervisor.activity()} {
  const Descriptor connection = knock_at(door_);
  hand_over(connection, Descriptor{install_filter()});
  next_packet(connection);
  ask("begin_run");
}

std::string Guest::ask(std::string_view verb) const {
  const Descriptor connection = knock_at(door_);
  checked(send(connection.get(), verb.data(), verb.size(), MSG_NOSIGNAL));
  return next_packet(connection).substr(1);
}

void Guest::begin_run() const {
  if (activity_->calls != 0) ask("begin_run");
}

std::optional<std::string> Guest::unsupported() const {
  if (!activity_->changed_files && !activity_->was_refused) return std::nullopt;
  std::string cause = ask("unsupported");
  return cause.empty() ? std::nullopt : std::optional{std::move(cause)};
}

}  // namespace hangfuzz::sandbox
