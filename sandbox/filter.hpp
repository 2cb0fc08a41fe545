#pragma once

#include <linux/filter.h>

#include <span>

namespace hangfuzz::sandbox {

// The seccomp program that hands a process's file calls to the supervisor.
[[nodiscard]] std::span<const sock_filter> filter_program();

// Puts the calling thread under the program, and returns the listener, or -1 with errno set. Once the program
// has been built it makes system calls only, so it may follow a fork.
[[nodiscard]] int install_filter();

// Tries the program in a child process. Throws a std::system_error that names what is lacking.
void check_kernel_support();

}  // namespace hangfuzz::sandbox
