#include "hangfuzz/sandbox/scratch.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::sandbox {
namespace {

// The janitor has a session of its own and no "hangfuzz" in its command line, so that a signal meant
// for the job passes it by.
pid_t start_janitor(const std::string& directory, int lifeline) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, lifeline, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  std::array<std::string, 3> words{"sh", "-c", R"(read -r _; command -p rm -rf -- "$SCRATCH")"};
  std::string variable = "SCRATCH=" + directory;
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  const std::array<char*, 2> environment{variable.data(), nullptr};
  pid_t janitor = 0;
  const int error =
      posix_spawn(&janitor, "/bin/sh", &files, &attributes, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw std::system_error{error, std::generic_category(), "cannot start /bin/sh"};
  return janitor;
}

}  // namespace

Scratch::Scratch() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
  const Descriptor janitors_end{ends[0]};
  lifeline_ = Descriptor{ends[1]};

  const auto parent = std::filesystem::canonical(std::filesystem::temp_directory_path());
  path_ = parent / "hangfuzz-files-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) {
    throw std::system_error{errno, std::generic_category(), "cannot write in " + parent.string()};
  }
  try {
    janitor_ = start_janitor(path_, janitors_end.get());
  } catch (const std::system_error&) {
    rmdir(path_.c_str());
    throw;
  }
}

Scratch::~Scratch() {
  shutdown(lifeline_.get(), SHUT_WR);  // Unlike close, this works while a forked child holds a copy.
  reap(janitor_);
}

}  // namespace hangfuzz::sandbox
