// Starting, watching and ending child processes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace hangfuzz {

// As fork(), but the child dies with this process.
pid_t fork_tied();

// Waits for a child process to end, and returns the status as waitpid gives it.
int reap(pid_t child);
// The same if it has ended.
std::optional<int> try_reap(pid_t child);

// Empty if the process is gone.
std::optional<double> cpu_seconds_of(pid_t process);

// "signal 11 (Segmentation fault)". Accept keys of crashes are made from these words.
std::string describe_signal(int signal);

// Lets this process and its children open as many files as the hard limit allows.
void raise_file_limit();

}  // namespace hangfuzz
