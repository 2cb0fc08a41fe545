#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "hangfuzz/fuzz/channel.hpp"
#include "hangfuzz/trace/descriptor.hpp"

namespace hangfuzz::fuzz {

// So that what this process has printed comes before what another prints next.
void flush_output();

// A forked copy of this process, which dies with it.
class Child {
 public:
  // `serve` runs in the child. Unless `show_output`, what it prints is kept from the terminal.
  Child(const std::function<void(Channel&)>& serve, bool show_output);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  Channel& channel() { return *channel_; }
  // Its wait status, once it has ended.
  std::optional<int> status();
  void kill();
  [[nodiscard]] double cpu_seconds() const;
  // The end of what it has written to standard error. Calling it keeps that from growing without bound.
  std::string last_words() const;  // NOLINT(modernize-use-nodiscard)

  // Returns when one of them has something to read, or after a moment.
  static void wait_for_any(std::span<Child* const> children);

 private:
  pid_t pid_ = 0;
  Descriptor errors_;
  std::optional<Channel> channel_;
  std::optional<int> status_;
};

}  // namespace hangfuzz::fuzz
