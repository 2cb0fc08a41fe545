#pragma once

#include <optional>
#include <span>

#include "hangfuzz/sandbox/caller.hpp"
#include "hangfuzz/sandbox/run.hpp"

namespace hangfuzz::sandbox {

// A system call that names or changes a file, and how the sandbox serves it.
struct Syscall {
  int number;
  Reply (*serve)(Run& run, const Caller& caller);
  // Where its flags are, if AT_EMPTY_PATH among them makes it a harmless fstat.
  std::optional<unsigned> fstat_flags = std::nullopt;
};

[[nodiscard]] std::span<const Syscall> served_syscalls();

}  // namespace hangfuzz::sandbox
