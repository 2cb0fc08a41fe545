// Finds Python, and starts a module of the hangfuzz package in it.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace hangfuzz::script {

// The one that HANGFUZZ_PYTHON names, else that of the checkout's .venv, else python3.
std::string default_python();

// The program and arguments that call main() of hangfuzz.MODULE.
std::vector<std::string> module_command(std::string_view module,
                                        const std::string& python = default_python());

struct Startup {
  std::vector<std::string> command{};
  std::vector<std::string> environment{};  // "NAME=value", or NAME to remove it, over this process's own.
  int output = 1;                          // What it gets as its standard output and error.
  int errors = 2;
  int link = -1;  // If set, a descriptor that the child gets as number 3.
};

// Throws BadInput if the program cannot be started.
pid_t start(const Startup& startup);

}  // namespace hangfuzz::script
