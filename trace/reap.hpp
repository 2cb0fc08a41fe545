#pragma once

#include <sys/types.h>
#include <sys/wait.h>

#include <cerrno>

namespace hangfuzz {

// Waits for a child process to end, and returns the status as waitpid gives it.
inline int reap(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace hangfuzz
