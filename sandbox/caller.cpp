#include "hangfuzz/sandbox/caller.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include <array>
#include <climits>
#include <filesystem>
#include <fstream>

namespace hangfuzz::sandbox {
namespace {

constexpr std::size_t smallest_page = 4096;

iovec remote(Address address, std::size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr): another process's
}

void check_whole(ssize_t copied, std::size_t size) {
  if (static_cast<std::size_t>(checked(copied)) != size) fail(EFAULT);
}

}  // namespace

pid_t Caller::process() const { return static_cast<pid_t>(status_field(thread(), "Tgid")); }

mode_t Caller::umask() const { return static_cast<mode_t>(status_field(thread(), "Umask", 8)); }

std::string Caller::proc_path(std::string_view name) const {
  return joined("/proc/" + std::to_string(thread()), name);
}

std::string Caller::read_path(Address address) const {
  std::string path;
  while (path.size() < PATH_MAX) {
    std::array<char, 256> buffer{};
    const Address next = address + path.size();
    // The page after the string's end may not be mapped.
    const std::size_t size = std::min(buffer.size(), smallest_page - (next % smallest_page));
    read(next, buffer.data(), size);
    const std::string_view piece{buffer.data(), size};
    const auto end = piece.find('\0');
    path += piece.substr(0, end);
    if (end != std::string_view::npos) return path;
  }
  fail(ENAMETOOLONG);
}

void Caller::read(Address address, void* into, std::size_t size) const {
  const iovec here{into, size};
  const iovec there = remote(address, size);
  check_whole(process_vm_readv(thread(), &here, 1, &there, 1, 0), size);
}

void Caller::write(Address address, const void* from, std::size_t size) const {
  // A signal may have ended the call, and then that memory has another use.
  checked(ioctl(listener_, SECCOMP_IOCTL_NOTIF_ID_VALID, &request_.id));
  const iovec here{const_cast<void*>(from), size};  // NOLINT(cppcoreguidelines-pro-type-const-cast)
  const iovec there = remote(address, size);
  check_whole(process_vm_writev(thread(), &here, 1, &there, 1, 0), size);
}

int Caller::give(const Descriptor& file, bool close_on_exec, std::optional<int> number) const {
  seccomp_notif_addfd gift{};
  gift.id = request_.id;
  gift.flags = number ? SECCOMP_ADDFD_FLAG_SETFD : 0;
  gift.srcfd = static_cast<std::uint32_t>(file.get());
  gift.newfd = static_cast<std::uint32_t>(number.value_or(0));
  gift.newfd_flags = close_on_exec ? O_CLOEXEC : 0;
  return checked(ioctl(listener_, SECCOMP_IOCTL_NOTIF_ADDFD, &gift));
}

long proc_field(const std::string& file, std::string_view field, int radix) {
  std::ifstream lines{file};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(field) && line[field.size()] == ':') {
      return static_cast<long>(std::stoul(line.substr(field.size() + 1), nullptr, radix));
    }
  }
  fail(ESRCH);
}

long status_field(pid_t process, std::string_view field, int radix) {
  return proc_field("/proc/" + std::to_string(process) + "/status", field, radix);
}

std::vector<pid_t> children_of(pid_t process) {
  std::vector<pid_t> children;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/" + std::to_string(process) + "/task"}) {
    std::ifstream list{task.path() / "children"};
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

}  // namespace hangfuzz::sandbox
