#pragma once

#include <linux/filter.h>

#include <span>

namespace hangfuzz::sandbox {

// The seccomp program that hands a process's file calls to the supervisor.
[[nodiscard]] std::span<const sock_filter> filter_program();

// Tries the program in a child process. Throws a std::system_error that names what is lacking.
void check_kernel_support();

}  // namespace hangfuzz::sandbox
