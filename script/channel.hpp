// The link to one Python process. hangfuzz/_rank/channel.py is the other end.
#pragma once

#include <charconv>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "hangfuzz/trace/descriptor.hpp"
#include "hangfuzz/trace/site.hpp"
#include "hangfuzz/trace/vocabulary.hpp"

namespace hangfuzz::script {

class Descriptor : public hangfuzz::Descriptor {
 public:
  // Throws Unsupported, naming `purpose`, if the call that made `number` failed.
  Descriptor(int number, std::string_view purpose);
};

// Fields of text, each ended by a zero byte, which are read in the order of their writing.
class Message {
 public:
  Message() = default;
  explicit Message(std::string bytes) : bytes_(std::move(bytes)) {}

  template <class... Fields>
  static Message of(const Fields&... fields) {
    Message message;
    (message.add(fields), ...);
    return message;
  }

  template <class Field>
  void add(const Field& field) {
    if constexpr (std::is_same_v<Field, bool>) {
      bytes_ += field ? '1' : '0';
    } else if constexpr (std::is_arithmetic_v<Field>) {
      std::string digits(32, '\0');
      bytes_.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), field).ptr);
    } else {
      bytes_ += field;
    }
    bytes_ += '\0';
  }
  void append(const Message& more) { bytes_ += more.bytes_; }

  // The first field, whatever has been read.
  [[nodiscard]] std::string_view verb() const { return bytes_.c_str(); }
  std::string_view text();
  bool flag() { return text() == "1"; }
  Site site();  // A file and a line.
  template <class Number = int>
  Number number() {
    const std::string_view digits = text();
    Number value{};
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc{}) garbled();
    return value;
  }
  template <class Enum>
  Enum name() {
    const auto value = from_name<Enum>(text());
    if (!value) garbled();
    return *value;
  }
  // Seconds, or nothing for no limit.
  std::optional<double> patience() {
    const auto seconds = number<double>();
    return seconds < 0 ? std::nullopt : std::optional{seconds};
  }

  [[nodiscard]] bool at_end() const { return read_ == bytes_.size(); }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  [[noreturn]] static void garbled();

 private:
  std::string bytes_;
  std::size_t read_ = 0;
};

class Channel {
 public:
  // Thrown by receive() when the other end has said nothing for as long as the channel's patience.
  struct Silence {};
  // Thrown by receive(), on a channel with a patience, when memory is about to run out.
  struct Shortage {
    std::string what;
  };

  // A channel, and the socket to hand to the other process. `patience` is in seconds.
  static std::pair<Channel, Descriptor> open(double patience);

  // A message to a process that has died is dropped: the next receive() tells.
  void send(const Message& message, std::span<const int> descriptors = {}) const;
  // Nothing once the other end has closed.
  std::optional<Message> receive();
  void close() const;

 private:
  Channel(Descriptor socket, double patience) : socket_(std::move(socket)), patience_(patience) {}

  Descriptor socket_;
  double patience_;
  std::string received_;
};

}  // namespace hangfuzz::script
