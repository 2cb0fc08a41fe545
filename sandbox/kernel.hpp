// The parts of Linux's interface that the sandbox uses and old headers lack. The kernel that runs the program
// decides whether there is a sandbox (check_kernel_support), and not the headers that it was built with.
#pragma once

#include <linux/ioctl.h>
#include <linux/seccomp.h>
#include <linux/types.h>
#include <sys/syscall.h>

// NOLINTBEGIN(cppcoreguidelines-macro-usage, readability-identifier-naming): the kernel's names.
#ifndef SECCOMP_FILTER_FLAG_SPEC_ALLOW  // Linux 4.17
#define SECCOMP_FILTER_FLAG_SPEC_ALLOW (1UL << 2U)
#endif

#ifndef SECCOMP_IOCTL_NOTIF_RECV  // Linux 5.0
struct seccomp_notif {
  __u64 id;
  __u32 pid;
  __u32 flags;
  seccomp_data data;
};
struct seccomp_notif_resp {
  __u64 id;
  __s64 val;
  __s32 error;
  __u32 flags;
};
#define SECCOMP_FILTER_FLAG_NEW_LISTENER (1UL << 3U)
#define SECCOMP_RET_USER_NOTIF 0x7fc00000U
#define SECCOMP_IOW(number, type) _IOW('!', number, type)
#define SECCOMP_IOCTL_NOTIF_RECV _IOWR('!', 0, seccomp_notif)
#define SECCOMP_IOCTL_NOTIF_SEND _IOWR('!', 1, seccomp_notif_resp)
#define SECCOMP_IOCTL_NOTIF_ID_VALID SECCOMP_IOW(2, __u64)
#endif

#ifndef SECCOMP_USER_NOTIF_FLAG_CONTINUE  // Linux 5.5
#define SECCOMP_USER_NOTIF_FLAG_CONTINUE (1UL << 0U)
#endif

#ifndef SECCOMP_IOCTL_NOTIF_ADDFD  // Linux 5.9
struct seccomp_notif_addfd {
  __u64 id;
  __u32 flags;
  __u32 srcfd;
  __u32 newfd;
  __u32 newfd_flags;
};
#define SECCOMP_ADDFD_FLAG_SETFD (1UL << 0U)
#define SECCOMP_IOCTL_NOTIF_ADDFD SECCOMP_IOW(3, seccomp_notif_addfd)
#endif

// Since Linux 5.1 a new system call has the same number on x86-64 and AArch64.
#ifndef SYS_io_uring_setup
#define SYS_io_uring_setup 425
#endif
#ifndef SYS_move_mount
#define SYS_move_mount 429
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef SYS_faccessat2
#define SYS_faccessat2 439
#endif
// NOLINTEND(cppcoreguidelines-macro-usage, readability-identifier-naming)
