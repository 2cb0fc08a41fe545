// The connection between a rank and the hub: the path that no stuck collective can block.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/real/socket.hpp"

namespace hangfuzz::real {

using Clock = std::chrono::steady_clock;

inline Clock::time_point seconds_from_now(double seconds) {
  constexpr double a_century = 3e9;  // Anything longer would overflow.
  const std::chrono::duration<double> span{seconds < a_century ? seconds : a_century};
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(span);
}

inline constexpr const char* protocol_version = "hangfuzz 1";

struct Message {
  enum class Kind : std::uint8_t {
    // From a rank.
    hello,    // protocol_version, job, rank, world size, machine
    set,      // key, value
    find,     // key
    await,    // key
    add,      // key, amount
    report,   // a RankReport
    waiting,  // A call has waited long enough to be worth a look.
    // From the hub.
    start,  // local rank, local size, address
    reply,  // the value, or no field if there is none
    ask,    // for a report
    stop,   // exit status, reason
  };

  Kind kind;
  std::vector<std::string> fields{};

  // Empty if there is no such field, or it is not a whole number.
  [[nodiscard]] std::optional<std::int64_t> number(std::size_t field) const;
};

// Never blocks, except in flush() and await(). One thread may send while another receives.
class Link {
 public:
  explicit Link(Descriptor socket) : socket_(std::move(socket)) {}

  [[nodiscard]] const Descriptor& socket() const { return socket_; }
  // False once the other end has gone or has sent nonsense. What came before can still be taken.
  [[nodiscard]] bool is_open() const { return socket_.is_open() && !ended_; }
  [[nodiscard]] bool has_unsent() const { return !unsent_.empty(); }

  void send(const Message& message);
  // Sends what is left, until the deadline.
  void flush(Clock::time_point deadline = {});
  // The next whole message, if one has arrived. A longer one than `max_bytes` ends the link.
  std::optional<Message> take(std::size_t max_bytes);
  std::optional<Message> await(std::size_t max_bytes, Clock::time_point deadline);

 private:
  bool receive_some();

  Descriptor socket_;
  std::string unsent_;
  std::string received_;
  bool ended_ = false;
};

}  // namespace hangfuzz::real
