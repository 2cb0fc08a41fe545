#include "hangfuzz/sandbox/syscalls.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/vfs.h>
#include <utime.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <vector>

#include "hangfuzz/sandbox/network.hpp"
#include "hangfuzz/sandbox/sockets.hpp"

namespace hangfuzz::sandbox {
namespace {

// A file as a system call names it.
struct Name {
  int directory = AT_FDCWD;
  Address path = 0;  // None names the descriptor itself.
  int flags = 0;
};

constexpr int no_follow = AT_SYMLINK_NOFOLLOW;

bool names_descriptor(const Name& name, const std::string& path) {
  return path.empty() && (name.path == 0 || (name.flags & AT_EMPTY_PATH) != 0);
}

std::string path_in(const Caller& caller, const Name& name) {
  return name.path == 0 ? "" : caller.read_path(name.path);
}

std::string link_to_descriptor(const Caller& caller, int fd) {
  return caller.proc_path("fd/" + std::to_string(fd));
}

Found find(Run& run, const Caller& caller, const Name& name, const std::string& path) {
  if (names_descriptor(name, path)) {
    const std::string link = name.directory == AT_FDCWD ? "." : link_to_descriptor(caller, name.directory);
    return run.paths.find(caller, AT_FDCWD, link, LastLink::follow);
  }
  const auto last_link = (name.flags & no_follow) != 0 ? LastLink::keep : LastLink::follow;
  Found found = run.paths.find(caller, name.directory, path, last_link);
  if (run.overlay.holds_library_files(found.entry)) found.entry = run.overlay.make_own(found.entry);
  return found;
}

Found find(Run& run, const Caller& caller, const Name& name) {
  return find(run, caller, name, path_in(caller, name));
}

// Call it for a call that changes nothing. A path that leads nowhere has been looked for all the same.
void note_look(Run& run, const Caller& caller, const Name& name) {
  if (!run.history) return;
  const std::string path = path_in(caller, name);
  if (path.empty()) return;
  try {
    std::ignore = run.paths.find(caller, name.directory, path, LastLink::follow);
  } catch (const std::system_error& error) {
    if (error.code().value() != ENOENT) return;
  }
  run.history->note_look(run.paths.reached());
}

bool belongs_to_kernel(const Entry& entry) {
  return is_below(entry.real, "/proc") || is_below(entry.real, "/sys");
}

// Torch is told to ignore the machine's GPUs, but other libraries and child processes are not.
bool is_gpu(const Entry& entry) {
  const std::string name = std::filesystem::path{entry.real}.filename();
  return entry.type == S_IFCHR && (name.starts_with("nvidia") || name == "kfd" || name == "dxg");
}

bool needs_listing(const Entry& entry) { return entry.is_directory() && entry.real != entry.path; }

// Serves a call that changes nothing; `ask` is given the file's place on disk.
template <typename Ask>
Reply inspect(Run& run, const Caller& caller, const Name& name, Ask ask) {
  note_look(run, caller, name);
  if (run.overlay.is_untouched()) return leave_to_kernel;
  const Found found = find(run, caller, name);
  if (found.is_plain()) return leave_to_kernel;
  return ask(found.existing().real.c_str());
}

// A file, and how to get to it.
struct Described {
  struct stat status;
  std::string route;
  int flags;
};

// Nothing if the kernel's own answer is right.
std::optional<Described> look_at(Run& run, const Caller& caller, const Name& name) {
  note_look(run, caller, name);
  const bool is_dated = run.overlay.times().is_virtual();
  if (!is_dated && run.overlay.is_untouched()) return std::nullopt;
  const std::string path = path_in(caller, name);
  if (names_descriptor(name, path) && name.directory != AT_FDCWD) {
    const std::string link = link_to_descriptor(caller, name.directory);
    std::error_code closed;
    const std::string real = std::filesystem::read_symlink(link, closed);
    if (!real.starts_with('/') || real.starts_with("/memfd:") || is_below(real, "/proc")) return std::nullopt;
    return Described{run.overlay.status_of(real, link, 0), link, 0};
  }
  const Found found = find(run, caller, name, path);
  if (found.is_plain() && (!is_dated || !found.entry.exists() || belongs_to_kernel(found.entry)))
    return std::nullopt;
  const Entry& entry = found.existing();
  // shutil.rmtree insists that stat and open agree on a directory's identity.
  const std::string real = (needs_listing(entry) ? run.overlay.make_own(entry) : entry).real;
  const int flags = name.flags & no_follow;
  return Described{run.overlay.status_of(real, real, flags), real, flags};
}

Reply serve_stat(Run& run, const Caller& caller, const Name& name, Address into) {
  const auto file = look_at(run, caller, name);
  if (!file) return leave_to_kernel;
  caller.write(into, &file->status, sizeof file->status);
  return 0;
}

Reply serve_statx(Run& run, const Caller& caller) {
  const auto file = look_at(run, caller, {caller.as_int(0), caller[1], caller.as_int(2)});
  if (!file) return leave_to_kernel;
  struct statx answer{};
  checked(statx(AT_FDCWD, file->route.c_str(), file->flags, static_cast<unsigned>(caller[3]), &answer));
  const auto set = [](statx_timestamp& time, const timespec& to) {
    time.tv_sec = to.tv_sec;
    time.tv_nsec = static_cast<std::uint32_t>(to.tv_nsec);
  };
  set(answer.stx_atime, file->status.st_atim);
  set(answer.stx_mtime, file->status.st_mtim);
  set(answer.stx_ctime, file->status.st_ctim);
  answer.stx_mask &= ~STATX_BTIME;
  answer.stx_mode = static_cast<std::uint16_t>(file->status.st_mode);
  answer.stx_uid = file->status.st_uid;
  answer.stx_gid = file->status.st_gid;
  caller.write(caller[4], &answer, sizeof answer);
  return 0;
}

Reply serve_statfs(Run& run, const Caller& caller) {
  return inspect(run, caller, {AT_FDCWD, caller[0]}, [&](const char* real) {
    struct statfs answer{};
    checked(statfs(real, &answer));
    caller.write(caller[1], &answer, sizeof answer);
    return 0;
  });
}

Reply serve_access(Run& run, const Caller& caller, const Name& name, int mode) {
  return inspect(run, caller, name, [&](const char* real) {
    return checked(faccessat(AT_FDCWD, real, mode, name.flags & no_follow));
  });
}

Reply serve_readlink(Run& run, const Caller& caller, const Name& name, Address into, std::size_t capacity) {
  return inspect(run, caller, name, [&](const char* real) {
    const std::string target = std::filesystem::read_symlink(real);
    const std::size_t size = std::min(target.size(), capacity);
    caller.write(into, target.data(), size);
    return static_cast<std::int64_t>(size);
  });
}

// `make` creates something at the place on disk that it is given, and the run then finds it by name.
template <typename Make>
void create(Run& run, const Found& found, mode_t type, Make make) {
  if (found.names_directory && type != S_IFDIR && !found.entry.exists()) fail(ENOENT);
  const std::string real = run.overlay.reserve(found.parent, found.entry);
  make(real.c_str());
  run.overlay.add(found.parent, {found.entry.path, real, {}, type});
}

Descriptor create_file(Run& run, const Caller& caller, const Found& found, int flags, mode_t mode) {
  Descriptor file;
  create(run, found, S_IFREG, [&](const char* real) {
    file = Descriptor{open(real, flags | O_CREAT | O_CLOEXEC, 0)};
    checked(fchmod(file.get(), mode & ALLPERMS & ~caller.umask()));
    run.overlay.times().watch(real);
    run.overlay.times().stamp(real);
  });
  return file;
}

// Opens without waiting, since a pipe's other end may be a process that waits for us.
Descriptor open_existing(const std::string& real, int flags) {
  Descriptor file{open(real.c_str(), (flags & ~O_CREAT) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
  checked(fcntl(file.get(), F_SETFL, flags));
  return file;
}

Reply serve_open(Run& run, const Caller& caller, int directory, Address path, int flags, mode_t mode) {
  // A descriptor for a path alone cannot be handed over; one for reading does all that it does.
  const bool is_path_alone = (flags & O_PATH) != 0;
  if (is_path_alone) flags &= O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW;
  if ((flags & O_TMPFILE) == O_TMPFILE) fail(EOPNOTSUPP);  // Its users all fall back on a named file.
  const bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0;
  const bool creates = (flags & O_CREAT) != 0;
  if (!writes && !creates) note_look(run, caller, {directory, path});
  if (!writes && !creates && run.overlay.is_untouched()) return leave_to_kernel;

  const bool must_be_new = creates && (flags & O_EXCL) != 0;
  const Found found =
      find(run, caller, {directory, path, must_be_new || (flags & O_NOFOLLOW) != 0 ? no_follow : 0});
  const auto give = [&](const Descriptor& file) { return caller.give(file, (flags & O_CLOEXEC) != 0); };
  if (creates && found.names_directory) fail(EISDIR);
  if (writes && (flags & O_APPEND) == 0) run.note_write(caller.thread(), found.entry);
  if (must_be_new || (creates && !found.entry.exists()))
    return give(create_file(run, caller, found, flags, mode));

  const Entry& entry = found.existing();
  if (entry.is_directory() && (writes || creates)) fail(EISDIR);
  if (writes && (entry.type == S_IFBLK || is_gpu(entry))) fail(EACCES);
  if (writes && entry.type == S_IFREG && !belongs_to_kernel(entry)) {
    checked(access(entry.real.c_str(), W_OK));
    const Entry own = run.overlay.make_own(entry, (flags & O_TRUNC) == 0);
    run.overlay.times().watch(own.real);
    return give(open_existing(own.real, flags));
  }
  if (found.is_plain()) return leave_to_kernel;
  if (run.history && entry.type == S_IFREG) ++run.history->activity().own_reads;
  // A link cannot be opened for reading. libc's lchmod opens one only to give this very answer.
  if (is_path_alone && entry.type == S_IFLNK && (flags & O_DIRECTORY) == 0) fail(EOPNOTSUPP);
  return give(open_existing(needs_listing(entry) ? run.overlay.listing(entry) : entry.real, flags));
}

Reply serve_mkdir(Run& run, const Caller& caller, const Name& name, mode_t mode) {
  create(run, find(run, caller, name), S_IFDIR, [&](const char* real) {
    checked(mkdir(real, S_IRWXU));
    run.overlay.set_mode({{}, real, {}, S_IFDIR}, mode & ~caller.umask());
    run.overlay.times().stamp(real);
  });
  return 0;
}

Reply serve_mknod(Run& run, const Caller& caller, const Name& name, mode_t mode) {
  const Found found = find(run, caller, name);
  if ((mode & S_IFMT) != 0 && !S_ISREG(mode))
    run.refuse("the run made a named pipe or device, " + found.entry.path);
  create_file(run, caller, found, O_WRONLY, mode);
  return 0;
}

Reply serve_symlink(Run& run, const Caller& caller, Address target, const Name& name) {
  create(run, find(run, caller, name), S_IFLNK, [&](const char* real) {
    checked(symlink(caller.read_path(target).c_str(), real));
    run.overlay.times().stamp(real);
  });
  return 0;
}

Reply serve_link(Run& run, const Caller& caller, const Name& from, const Name& to) {
  const Entry source = find(run, caller, from).existing();
  const Found target = find(run, caller, to);
  create(run, target, source.type, [&](const char* real) {
    if (source.is_directory() || belongs_to_kernel(source)) fail(EPERM);
    checked(link(run.overlay.make_own(source).real.c_str(), real));
  });
  return 0;
}

Reply serve_remove(Run& run, const Caller& caller, const Name& name, bool directory) {
  const Found found = find(run, caller, name);
  if (found.existing().is_directory() != directory) fail(directory ? ENOTDIR : EISDIR);
  if (found.ends_in_dots) fail(EINVAL);
  if (!directory && run.overlay.owns(found.entry.real)) run.check_room();
  run.overlay.remove(found.parent, found.entry);
  return 0;
}

Reply serve_rename(Run& run, const Caller& caller, const Name& from, const Name& to, unsigned flags) {
  if ((flags & ~unsigned{RENAME_NOREPLACE}) != 0) fail(EINVAL);  // As on many file systems.
  const Found source = find(run, caller, from);
  const Found target = find(run, caller, to);
  if (source.ends_in_dots || target.ends_in_dots) fail(EBUSY);
  if (!source.existing().is_directory() && target.names_directory) fail(ENOTDIR);
  if (flags != 0 && target.entry.exists()) fail(EEXIST);
  run.overlay.rename(source.parent, source.entry, target.parent, target.entry);
  run.note_write(caller.thread(), target.entry);
  return 0;
}

// Serves a call that changes a file in place; `change` is given the run's own copy.
template <typename Change>
Reply alter(Run& run, const Caller& caller, const Name& name, Change change) {
  const Found found = find(run, caller, name);
  const Entry& entry = found.existing();
  if (belongs_to_kernel(entry)) return 0;
  const bool can_be_copied = entry.type == S_IFREG || entry.type == S_IFLNK || entry.is_directory();
  if (can_be_copied || run.overlay.owns(entry.real)) checked(change(run.overlay.make_own(entry)));
  return 0;
}

Reply serve_chmod(Run& run, const Caller& caller, const Name& name, mode_t mode) {
  return alter(run, caller, name, [&](const Entry& own) {
    run.overlay.set_mode(own, mode);
    return 0;
  });
}

Reply serve_chown(Run& run, const Caller& caller, const Name& name, std::size_t owner_argument) {
  const auto owner = static_cast<uid_t>(caller[owner_argument]);
  const auto group = static_cast<gid_t>(caller[owner_argument + 1]);
  return alter(run, caller, name, [&](const Entry& own) { return lchown(own.real.c_str(), owner, group); });
}

Reply serve_truncate(Run& run, const Caller& caller) {
  return alter(run, caller, {AT_FDCWD, caller[0]}, [&](const Entry& own) {
    checked(truncate(own.real.c_str(), static_cast<off_t>(caller[1])));
    run.overlay.times().stamp(own.real);
    return 0;
  });
}

// `Times` is what the call takes its two times in, and `set` is the function that takes the same.
template <typename Times, std::size_t count, typename Set>
Reply serve_times(Run& run, const Caller& caller, const Name& name, Address address, Set set) {
  std::array<Times, count> times{};
  if (address != 0) caller.read(address, times.data(), sizeof times);
  bool is_now = address == 0;
  if constexpr (std::is_same_v<Times, timespec>) is_now = is_now || times[1].tv_nsec == UTIME_NOW;
  return alter(run, caller, name, [&](const Entry& own) {
    FileTimes& dates = run.overlay.times();
    dates.catch_up_on(own.real);
    checked(set(own.real.c_str(), address == 0 ? nullptr : times.data()));
    if (is_now) dates.stamp(own.real);
    dates.accept(own.real);
    return 0;
  });
}

int set_times(const char* real, const timespec* times) { return utimensat(AT_FDCWD, real, times, no_follow); }

Reply serve_chdir(Run& run, const Caller& caller, const Name& name) {
  if (run.overlay.is_untouched()) return leave_to_kernel;
  const Found found = find(run, caller, name);
  if (!found.existing().is_directory()) fail(ENOTDIR);
  run.paths.enter_directory(caller, found);
  return run.paths.remembered_directory(caller) ? Reply{0} : leave_to_kernel;
}

Reply serve_getcwd(Run& run, const Caller& caller) {
  if (run.overlay.is_untouched()) return leave_to_kernel;
  const Found found = run.paths.find(caller, AT_FDCWD, ".", LastLink::follow);
  const std::string path = without_node(found.existing().path);
  if (run.overlay.owns(path)) fail(ENOENT);  // The run has removed it.
  if (path.size() >= caller[1]) fail(ERANGE);
  caller.write(caller[0], path.c_str(), path.size() + 1);
  return static_cast<std::int64_t>(path.size() + 1);
}

Reply serve_execve(Run& run, const Caller& caller) {
  if (run.overlay.is_untouched()) return leave_to_kernel;
  const Found found = find(run, caller, {AT_FDCWD, caller[0]});
  if (found.is_plain()) return leave_to_kernel;
  run.refuse("the run started a program that it wrote or moved, " + found.existing().path);
}

// These are stopped only for the perimeter to see where they go.
Reply serve_send(Run& /*run*/, const Caller& /*caller*/) { return leave_to_kernel; }

Name at(const Caller& call, std::size_t first, int flags = 0) {
  return {call.as_int(first), call[first + 1], flags};
}
Name plain(const Caller& call, std::size_t argument, int flags = 0) {
  return {AT_FDCWD, call[argument], flags};
}
mode_t mode_in(const Caller& call, std::size_t argument) { return static_cast<mode_t>(call[argument]); }

}  // namespace

// clang-format off
#define SERVE(name, ...) Syscall{SYS_##name, [](Run& r, const Caller& c) -> Reply { return __VA_ARGS__; }}

std::span<const Syscall> served_syscalls() {
  static const std::vector<Syscall> table{
      SERVE(openat,     serve_open(r, c, c.as_int(0), c[1], c.as_int(2), mode_in(c, 3))),
      SERVE(newfstatat, serve_stat(r, c, at(c, 0, c.as_int(3)), c[2])),
      SERVE(fstat,      serve_stat(r, c, {c.as_int(0)}, c[1])),
      {SYS_statx,       serve_statx},
      {SYS_statfs,      serve_statfs},
      SERVE(faccessat,  serve_access(r, c, at(c, 0), c.as_int(2))),
      SERVE(faccessat2, serve_access(r, c, at(c, 0, c.as_int(3)), c.as_int(2))),
      SERVE(readlinkat, serve_readlink(r, c, at(c, 0, no_follow), c[2], c[3])),
      SERVE(mkdirat,    serve_mkdir(r, c, at(c, 0, no_follow), mode_in(c, 2))),
      SERVE(mknodat,    serve_mknod(r, c, at(c, 0, no_follow), mode_in(c, 2))),
      SERVE(symlinkat,  serve_symlink(r, c, c[0], at(c, 1, no_follow))),
      SERVE(linkat,     serve_link(r, c, at(c, 0, (c.as_int(4) & AT_SYMLINK_FOLLOW) != 0 ? 0 : c.as_int(4) | no_follow),
                                   at(c, 2, no_follow))),
      SERVE(unlinkat,   serve_remove(r, c, at(c, 0, no_follow), (c.as_int(2) & AT_REMOVEDIR) != 0)),
      SERVE(renameat,   serve_rename(r, c, at(c, 0, no_follow), at(c, 2, no_follow), 0)),
      SERVE(renameat2,  serve_rename(r, c, at(c, 0, no_follow), at(c, 2, no_follow), static_cast<unsigned>(c[4]))),
      SERVE(fchmod,     serve_chmod(r, c, {c.as_int(0)}, mode_in(c, 1))),
      SERVE(fchmodat,   serve_chmod(r, c, at(c, 0), mode_in(c, 2))),
      SERVE(fchown,     serve_chown(r, c, {c.as_int(0)}, 1)),
      SERVE(fchownat,   serve_chown(r, c, at(c, 0, c.as_int(4)), 2)),
      SERVE(utimensat,  serve_times<timespec, 2>(r, c, at(c, 0, c.as_int(3)), c[2], set_times)),
      SERVE(chdir,      serve_chdir(r, c, plain(c, 0))),
      SERVE(fchdir,     serve_chdir(r, c, {c.as_int(0)})),
      {SYS_truncate,    serve_truncate},
      {SYS_getcwd,      serve_getcwd},
      {SYS_execve,      serve_execve},
      {SYS_bind,        serve_bind},
      {SYS_connect,     serve_connect},
      {SYS_sendto,      serve_send, Exemption{5, 0}},  // With no address.
      {SYS_sendmsg,     serve_send, Exemption{2, handover_flags}},
      {SYS_sendmmsg,    serve_send},
#ifdef SYS_open  // Newer architectures have only the forms above.
      SERVE(open,       serve_open(r, c, AT_FDCWD, c[0], c.as_int(1), mode_in(c, 2))),
      SERVE(creat,      serve_open(r, c, AT_FDCWD, c[0], O_CREAT | O_WRONLY | O_TRUNC, mode_in(c, 1))),
      SERVE(stat,       serve_stat(r, c, plain(c, 0), c[1])),
      SERVE(lstat,      serve_stat(r, c, plain(c, 0, no_follow), c[1])),
      SERVE(access,     serve_access(r, c, plain(c, 0), c.as_int(1))),
      SERVE(readlink,   serve_readlink(r, c, plain(c, 0, no_follow), c[1], c[2])),
      SERVE(mkdir,      serve_mkdir(r, c, plain(c, 0, no_follow), mode_in(c, 1))),
      SERVE(mknod,      serve_mknod(r, c, plain(c, 0, no_follow), mode_in(c, 1))),
      SERVE(symlink,    serve_symlink(r, c, c[0], plain(c, 1, no_follow))),
      SERVE(link,       serve_link(r, c, plain(c, 0, no_follow), plain(c, 1, no_follow))),
      SERVE(unlink,     serve_remove(r, c, plain(c, 0, no_follow), false)),
      SERVE(rmdir,      serve_remove(r, c, plain(c, 0, no_follow), true)),
      SERVE(rename,     serve_rename(r, c, plain(c, 0, no_follow), plain(c, 1, no_follow), 0)),
      SERVE(chmod,      serve_chmod(r, c, plain(c, 0), mode_in(c, 1))),
      SERVE(chown,      serve_chown(r, c, plain(c, 0), 1)),
      SERVE(lchown,     serve_chown(r, c, plain(c, 0, no_follow), 1)),
      SERVE(utime,      serve_times<utimbuf, 1>(r, c, plain(c, 0), c[1], utime)),
      SERVE(utimes,     serve_times<timeval, 2>(r, c, plain(c, 0), c[1], lutimes)),
      SERVE(futimesat,  serve_times<timeval, 2>(r, c, at(c, 0), c[2], lutimes)),
#endif
  };
  return table;
}
// clang-format on

}  // namespace hangfuzz::sandbox
