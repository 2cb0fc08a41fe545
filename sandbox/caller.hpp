#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/sandbox/kernel.hpp"
#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {

using Address = std::uint64_t;

// A thread that is stopped in a system call until we answer it.
class Caller {
 public:
  Caller(int listener, const seccomp_notif& request) : listener_{listener}, request_{request} {}

  [[nodiscard]] pid_t thread() const { return static_cast<pid_t>(request_.pid); }
  [[nodiscard]] pid_t process() const;
  [[nodiscard]] mode_t umask() const;
  [[nodiscard]] std::string proc_path(std::string_view name) const;

  [[nodiscard]] std::uint64_t operator[](std::size_t argument) const { return request_.data.args[argument]; }
  [[nodiscard]] int as_int(std::size_t argument) const { return static_cast<int>((*this)[argument]); }

  [[nodiscard]] std::string read_path(Address address) const;
  void read(Address address, void* into, std::size_t size) const;
  void write(Address address, const void* from, std::size_t size) const;

  // Gives the caller a copy of `file`, as `number` if there is one, and returns its number there.
  [[nodiscard]] int give(const Descriptor& file, bool close_on_exec, std::optional<int> number = {}) const;

 private:
  int listener_;
  seccomp_notif request_;
};

// The number after "FIELD:" in a file such as /proc/1/status.
[[nodiscard]] long proc_field(const std::string& file, std::string_view field, int radix = 10);
[[nodiscard]] long status_field(pid_t process, std::string_view field, int radix = 10);
[[nodiscard]] std::vector<pid_t> children_of(pid_t process);

}  // namespace hangfuzz::sandbox
