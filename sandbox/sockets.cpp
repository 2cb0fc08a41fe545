#include "hangfuzz/sandbox/sockets.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <fstream>
#include <sstream>

namespace hangfuzz::sandbox {
namespace {

std::optional<std::string> socket_path(const Caller& caller) {
  sockaddr_un address{};
  caller.read(caller[1], &address, std::min<std::size_t>(static_cast<socklen_t>(caller[2]), sizeof address));
  if (address.sun_family != AF_UNIX || address.sun_path[0] == '\0') return std::nullopt;
  return std::string{address.sun_path, strnlen(address.sun_path, sizeof address.sun_path)};
}

int socket_type(const Caller& caller, const std::string& fd) {
  struct stat status{};
  checked(stat(caller.proc_path("fd/" + fd).c_str(), &status));
  std::ifstream table{caller.proc_path("net/unix")};
  for (std::string line; std::getline(table, line);) {
    std::istringstream row{line};
    std::string skipped;
    int type = 0;
    ino_t inode = 0;
    row >> skipped >> skipped >> skipped >> skipped >> std::hex >> type >> skipped >> std::dec >> inode;
    if (inode == status.st_ino) return type;
  }
  fail(EINVAL);
}

// Containers forbid borrowing the caller's socket, so a new one of its kind takes its number.
void replace_socket(Run& run, const Caller& caller, const std::string& real, decltype(&connect) attach) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (real.size() >= sizeof address.sun_path)
    run.refuse("TMPDIR is too long a path to hold the run's sockets");
  real.copy(address.sun_path, real.size());

  const std::string fd = std::to_string(caller.as_int(0));
  const auto flags = static_cast<int>(proc_field(caller.proc_path("fdinfo/" + fd), "flags", 8));
  const Descriptor fresh{socket(AF_UNIX, socket_type(caller, fd) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  checked(attach(fresh.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address));
  checked(fcntl(fresh.get(), F_SETFL, flags & O_NONBLOCK));
  std::ignore = caller.give(fresh, (flags & O_CLOEXEC) != 0, caller.as_int(0));
}

}  // namespace

Reply serve_bind(Run& run, const Caller& caller) {
  const auto path = socket_path(caller);
  if (!path) return leave_to_kernel;
  const Found found = run.paths.find(caller, AT_FDCWD, *path, LastLink::keep);
  if (found.entry.exists()) fail(EADDRINUSE);
  const std::string real = run.overlay.reserve(found.parent, found.entry);
  replace_socket(run, caller, real, bind);
  run.overlay.add(found.parent, {found.entry.path, real, {}, S_IFSOCK});
  return 0;
}

Reply serve_connect(Run& run, const Caller& caller) {
  const auto path = socket_path(caller);
  if (!path) return leave_to_kernel;
  const Found found = run.paths.find(caller, AT_FDCWD, *path, LastLink::follow);
  if (found.is_plain()) return leave_to_kernel;
  replace_socket(run, caller, found.existing().real, connect);
  return 0;
}

}  // namespace hangfuzz::sandbox
