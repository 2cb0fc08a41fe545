#include "hangfuzz/sandbox/filter.hpp"

#include <fcntl.h>
#include <linux/audit.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <vector>

#include "hangfuzz/sandbox/syscalls.hpp"
#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::sandbox {
namespace {

#if defined(__x86_64__)
constexpr std::uint32_t architecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr std::uint32_t architecture = AUDIT_ARCH_AARCH64;
#else
#error "The file sandbox knows the system calls of x86-64 and AArch64 only"
#endif

// A later call may change files in a way that we do not know. Libraries treat ENOSYS as an old kernel.
constexpr std::uint32_t last_known_syscall = 451;
constexpr std::array unknown_to_old_kernels{SYS_openat2, SYS_io_uring_setup};
constexpr std::array extended_attributes{SYS_setxattr,     SYS_lsetxattr,    SYS_fsetxattr, SYS_removexattr,
                                         SYS_lremovexattr, SYS_fremovexattr, SYS_getxattr,  SYS_lgetxattr,
                                         SYS_listxattr,    SYS_llistxattr};
constexpr std::array change_what_paths_mean{SYS_mount,  SYS_umount2, SYS_move_mount,       SYS_pivot_root,
                                            SYS_chroot, SYS_setns,   SYS_open_by_handle_at};

class Program {
 public:
  void load(std::size_t offset) { add(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(offset)); }
  void answer(std::uint32_t action) { add(BPF_RET | BPF_K, action); }
  void skip_unless(std::uint16_t test, std::uint32_t value, std::uint8_t count) {
    code.push_back({static_cast<std::uint16_t>(BPF_JMP | test | BPF_K), 0, count, value});
  }
  void answer_if(std::uint16_t test, std::uint32_t value, std::uint32_t action) {
    skip_unless(test, value, 1);
    answer(action);
  }
  void fail_each(std::span<const int> numbers, std::uint32_t error) {
    for (const int number : numbers)
      answer_if(BPF_JEQ, static_cast<std::uint32_t>(number), SECCOMP_RET_ERRNO | error);
  }

  std::vector<sock_filter> code;

 private:
  void add(std::uint16_t operation, std::uint32_t value) { code.push_back({operation, 0, 0, value}); }
};

std::vector<sock_filter> build_program() {
  Program program;
  program.load(offsetof(seccomp_data, arch));
  program.code.push_back({BPF_JMP | BPF_JEQ | BPF_K, 1, 0, architecture});
  program.answer(SECCOMP_RET_ERRNO | ENOSYS);
  program.load(offsetof(seccomp_data, nr));
  program.answer_if(BPF_JGT, last_known_syscall, SECCOMP_RET_ERRNO | ENOSYS);
  for (const Syscall& call : served_syscalls()) {
    program.skip_unless(BPF_JEQ, static_cast<std::uint32_t>(call.number), call.exemption ? 4 : 1);
    if (call.exemption) {
      const auto& [argument, value] = *call.exemption;
      program.load(offsetof(seccomp_data, args) + (argument * sizeof(std::uint64_t)));
      program.answer_if(BPF_JEQ, value, SECCOMP_RET_ALLOW);
    }
    program.answer(SECCOMP_RET_USER_NOTIF);
  }
  program.fail_each(unknown_to_old_kernels, ENOSYS);
  program.fail_each(extended_attributes, ENOTSUP);
  program.fail_each(change_what_paths_mean, EPERM);
  program.answer(SECCOMP_RET_ALLOW);
  return program.code;
}

// Returns an errno.
int try_filter() {
  const int listener = install_filter();
  if (listener < 0) return errno;
  seccomp_notif_addfd for_nobody{};
  for_nobody.srcfd = static_cast<std::uint32_t>(listener);
  ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &for_nobody);
  return errno == ENOENT ? 0 : errno;
}

}  // namespace

std::span<const sock_filter> filter_program() {
  static const std::vector<sock_filter> code = build_program();
  return code;
}

int install_filter() {
  const auto code = filter_program();
  const sock_fprog program{
      static_cast<unsigned short>(code.size()),
      const_cast<sock_filter*>(code.data())};  // NOLINT(cppcoreguidelines-pro-type-const-cast)
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) return -1;
  // Before Linux 5.16 a filter also switches off some of the CPU's speculation, unless it is told not to.
  constexpr unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  return static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}

void check_kernel_support() {
  std::ignore = filter_program();  // Built before the fork.
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
  const Descriptor ours{ends[0]};
  Descriptor childs{ends[1]};
  int error = ENOSYS;
  const pid_t child = checked(fork());
  if (child == 0) {
    close(ours.get());
    error = try_filter();
    send(childs.get(), &error, sizeof error, MSG_NOSIGNAL);
    recv(childs.get(), &error, sizeof error, 0);
    _exit(0);
  }
  childs = {};
  while (recv(ours.get(), &error, sizeof error, MSG_WAITALL) < 0 && errno == EINTR) {
  }

  std::string lacking = "seccomp notifications (Linux 5.9) are not available";
  if (error == EBUSY) {
    lacking =
        "another program already has a seccomp listener on this process, and Linux allows only one. WSL2 has "
        "one "
        "under mirrored networking (set networkingMode=nat in .wslconfig), and so do some containers and "
        "sandboxes, such as hangfuzz's own (start outside them)";
  }
  if (error == 0) {
    try {
      lacking = "reading a child process's memory and its entry in /proc is not allowed";
      seccomp_notif request{};
      request.pid = static_cast<std::uint32_t>(child);
      const Caller caller{-1, request};
      std::ignore = caller.read_path(reinterpret_cast<Address>(""));
      if (caller.process() != child) fail(ESRCH);
    } catch (const std::system_error& failure) {
      error = failure.code().value();
    }
  }
  shutdown(ours.get(), SHUT_WR);
  reap(child);
  if (error != 0) throw std::system_error{error, std::generic_category(), lacking};
}

}  // namespace hangfuzz::sandbox
