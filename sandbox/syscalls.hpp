#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "hangfuzz/sandbox/caller.hpp"
#include "hangfuzz/sandbox/run.hpp"

namespace hangfuzz::sandbox {

// A form of a call that the kernel may serve at once.
struct Exemption {
  unsigned argument;
  std::uint32_t value;
};

// A system call that names a file or an address, or changes a file, and how the sandbox serves it.
struct Syscall {
  int number;
  Reply (*serve)(Run& run, const Caller& caller);
  std::optional<Exemption> exemption = std::nullopt;
};

[[nodiscard]] std::span<const Syscall> served_syscalls();

}  // namespace hangfuzz::sandbox
