#include "hangfuzz/real/switchboard.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/limits.hpp"
#include "hangfuzz/trace/number.hpp"

namespace hangfuzz::real {
namespace {

using Kind = Message::Kind;

constexpr std::size_t hello_bytes = 4096;

pollfd watch(const Link& link) {
  const auto events = static_cast<short>(link.has_unsent() ? POLLIN | POLLOUT : POLLIN);
  return {link.is_open() ? link.socket().get() : -1, events, 0};
}

}  // namespace

Switchboard::Switchboard(int world_size, std::string job, Descriptor listener)
    : job_(std::move(job)), listener_(std::move(listener)), seats_(static_cast<std::size_t>(world_size)) {}

void Switchboard::admit(Descriptor socket) {
  // Connections that never say hello must not use up the descriptors.
  if (strangers_.size() > seats_.size() + 64) strangers_.pop_front();
  strangers_.emplace_back(std::move(socket));
}

bool Switchboard::serve(Clock::time_point deadline, const std::function<bool()>& done) {
  std::vector<pollfd> watched;
  while (!done()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return false;
    watched.clear();
    for (const Seat& seat : seats_) watched.push_back(seat.link ? watch(*seat.link) : pollfd{-1, 0, 0});
    for (const Link& link : strangers_) watched.push_back(watch(link));
    watched.push_back({listener_.get(), POLLIN, 0});
    poll(watched.data(), watched.size(), static_cast<int>(std::min<std::int64_t>(left, 200)));

    for (std::size_t rank = 0; rank < seats_.size(); ++rank) {
      if (watched[rank].revents != 0) receive(seats_[rank]);
    }
    for (Link& link : strangers_) greet(link);
    strangers_.remove_if([](const Link& link) { return !link.is_open(); });
    if (watched.back().revents == 0) continue;
    for (Descriptor socket = accept_from(listener_); socket.is_open(); socket = accept_from(listener_)) {
      admit(std::move(socket));
    }
  }
  return true;
}

std::string Switchboard::objection_to(const Message& hello) const {
  if (hello.kind != Kind::hello || hello.fields.size() != 5 || hello.fields[0] != protocol_version) {
    return "rank 0 runs another version of hangfuzz";
  }
  if (hello.fields[1] != job_) return "another job uses this address; HANGFUZZ_PORT chooses another";
  if (hello.number(3) != std::ssize(seats_))
    return fmt::format("rank 0 counts {} ranks in the job", seats_.size());
  const std::int64_t rank = hello.number(2).value_or(no_rank);
  if (rank < 0 || rank >= std::ssize(seats_) || seats_[rank].link) return "another process has this rank";
  return "";
}

void Switchboard::greet(Link& link) {
  const auto hello = link.take(hello_bytes);
  if (!hello) return;
  Link taken = std::move(link);
  if (const std::string objection = objection_to(*hello); !objection.empty()) {
    taken.send({Kind::stop, {"2", objection}});
    return;
  }
  Seat& seat = seats_[hello->number(2).value_or(0)];
  seat.link = std::move(taken);
  seat.machine = hello->fields[4];
  receive(seat);
}

void Switchboard::receive(Seat& seat) {
  seat.link->flush();
  while (auto message = seat.link->take(limits::document_bytes)) handle(seat, *std::move(message));
}

void Switchboard::handle(Seat& seat, Message message) {
  message.fields.resize(2);
  const std::string& key = message.fields[0];
  const auto found = message.kind == Kind::report ? store_.end() : store_.find(key);
  Message reply{Kind::reply};
  switch (message.kind) {
    case Kind::set:
      publish(key, std::move(message.fields[1]));
      break;
    case Kind::await:
      if (found == store_.end()) return static_cast<void>(awaiting_.emplace(key, &seat));
      [[fallthrough]];
    case Kind::find:
      if (found != store_.end()) reply.fields = {found->second};
      break;
    case Kind::add:
      if (const auto before = found == store_.end() ? 0 : parse_counter(found->second)) {
        const auto sum = static_cast<std::uint64_t>(*before) + message.number(1).value_or(0);
        reply.fields = {std::to_string(static_cast<std::int64_t>(sum))};
        publish(key, reply.fields.front());
      }
      break;
    case Kind::report:
      seat.asked = false;
      try {
        seat.report = decode_report(message.fields[0], static_cast<int>(seats_.size()));
      } catch (const std::exception& error) {
        seat.report = {.trouble = Trouble::unsupported,
                       .message = fmt::format("a rank's record cannot be read: {}", error.what())};
      }
      return;
    default:
      long_wait_ = long_wait_ || message.kind == Kind::waiting;
      return;
  }
  seat.link->send(reply);
}

void Switchboard::publish(const std::string& key, std::string value) {
  const auto [first, end] = awaiting_.equal_range(key);
  for (auto waiter = first; waiter != end; ++waiter) waiter->second->link->send({Kind::reply, {value}});
  awaiting_.erase(first, end);
  store_[key] = std::move(value);
}

void Switchboard::start() {
  listener_ = Descriptor{};
  strangers_.clear();
  std::map<std::string, int> sizes;
  // Ranks beside the hub may have come over loopback, and must then use the address at which the others came.
  std::string hub_address;
  for (const Seat& seat : seats_) {
    ++sizes[seat.machine];
    if (hub_address.empty()) hub_address = own_address(seat.link->socket());
  }
  std::map<std::string, int> placed;
  for (Seat& seat : seats_) {
    const std::string address = peer_address(seat.link->socket());
    seat.link->send({Kind::start,
                     {std::to_string(placed[seat.machine]++), std::to_string(sizes[seat.machine]),
                      address.empty() ? hub_address : address}});
  }
}

void Switchboard::gather(double patience) {
  for (Seat& seat : seats_) {
    if (!seat.link || seat.lost() || seat.finished() || seat.asked) continue;
    seat.asked = true;
    seat.link->send({Kind::ask});
  }
  serve(seconds_from_now(patience), [&] {
    return std::ranges::none_of(seats_, [](const Seat& seat) { return seat.asked && !seat.lost(); });
  });
}

void Switchboard::dismiss(int status, const std::string& reason, double patience) {
  for (Seat& seat : seats_) {
    if (seat.link) seat.link->send({Kind::stop, {std::to_string(status), reason}});
  }
  // Closing a TCP socket with unread input resets it, and that could lose the message.
  serve(seconds_from_now(patience), [&] {
    return std::ranges::none_of(seats_, [](const Seat& seat) { return seat.link && !seat.lost(); });
  });
}

}  // namespace hangfuzz::real
