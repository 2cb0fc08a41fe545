#include "hangfuzz/fuzz/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <system_error>
#include <vector>

#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::fuzz {
namespace {

[[noreturn]] void fail(const char* what) { throw std::system_error{errno, std::generic_category(), what}; }

void prepare_child(int errors) {
  // Ctrl-C reaches the whole process group, and it is the parent's to act on.
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {};
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  static_cast<void>(std::signal(SIGTERM, SIG_DFL));
  if (errors < 0) {
    // What a rank printed before it crashed must not be lost in a buffer.
    static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));
    return;
  }
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
}

}  // namespace

void flush_output() {
  std::cout.flush();
  static_cast<void>(std::fflush(nullptr));
}

Child::Child(const std::function<void(Channel&)>& serve, bool show_output) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail("cannot start a worker");
  channel_.emplace(ends[0]);
  Channel theirs{ends[1]};
  if (!show_output) {
    errors_ = Descriptor{memfd_create("hangfuzz-stderr", MFD_CLOEXEC)};
    if (fcntl(errors_.get(), F_SETFL, O_APPEND) != 0) fail("cannot start a worker");
  }
  flush_output();
  pid_ = fork_tied();
  if (pid_ < 0) fail("cannot start a worker");
  if (pid_ > 0) return;

  channel_.reset();
  prepare_child(errors_.get());
  // An exception must not carry the child on into its parent's code.
  [&]() noexcept { serve(theirs); }();
  flush_output();
  _exit(0);
}

Child::~Child() {
  // Later children hold copies of this socket, so closing it would not be seen.
  shutdown(channel().descriptor(), SHUT_WR);
  constexpr int patience_ms = 2000;
  pollfd closed{.fd = channel().descriptor(), .events = POLLRDHUP, .revents = 0};
  if (!status()) poll(&closed, 1, patience_ms);
  kill();
}

std::optional<int> Child::status() {
  if (!status_) status_ = try_reap(pid_);
  return status_;
}

void Child::kill() {
  if (status_) return;
  ::kill(pid_, SIGKILL);
  status_ = reap(pid_);
}

double Child::cpu_seconds() const { return cpu_seconds_of(pid_).value_or(0); }

std::string Child::last_words() const {
  constexpr off_t kept = 4096;
  const off_t size = errors_.is_open() ? lseek(errors_.get(), 0, SEEK_END) : 0;
  std::string words(std::clamp<off_t>(size, 0, kept), '\0');
  if (words.empty() || pread(errors_.get(), words.data(), words.size(), size - std::ssize(words)) < 0)
    return "";
  if (size > kept) words.erase(0, words.find('\n') + 1);
  if (size > 256 * kept && ftruncate(errors_.get(), 0) != 0) fail("cannot clear a worker's output");
  return words;
}

void Child::wait_for_any(std::span<Child* const> children) {
  constexpr int moment_ms = 50;
  std::vector<pollfd> sockets;
  for (Child* child : children)
    sockets.push_back({.fd = child->channel().descriptor(), .events = POLLIN, .revents = 0});
  poll(sockets.data(), sockets.size(), moment_ms);
}

}  // namespace hangfuzz::fuzz
