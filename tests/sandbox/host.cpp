// sandbox_host RUNS COMMAND...: runs a command that many times beside a supervisor, for test_sandbox.py.
#include <spawn.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <span>

#include "hangfuzz/sandbox/supervisor.hpp"
#include "hangfuzz/trace/process.hpp"

int main(int count, char** values) try {
  const std::span arguments{values, static_cast<std::size_t>(count)};
  hangfuzz::sandbox::Supervisor supervisor;
  static std::string variable = supervisor.environment();
  putenv(variable.data());  // NOLINT(concurrency-mt-unsafe): the supervisor's thread reads no variable
  int status = 0;
  for (int runs = std::stoi(arguments[1]); runs > 0 && status == 0; --runs) {
    supervisor.begin_run();
    pid_t child = 0;
    if (posix_spawnp(&child, arguments[2], nullptr, nullptr, &arguments[2], environ) != 0) return 1;
    status = hangfuzz::reap(child);
    if (const auto cause = supervisor.unsupported()) std::cerr << "unsupported: " << *cause << '\n';
  }
  return status == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
