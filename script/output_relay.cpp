#include "hangfuzz/script/output_relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>

namespace hangfuzz::script {
namespace {

bool lead_to_one_file(int one, int other) {
  struct stat first{};
  struct stat second{};
  return ::fstat(one, &first) == 0 && ::fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

void write_or_drop(int stream, std::string_view bytes) {
  while (!bytes.empty()) {
    if (const ssize_t written = ::write(stream, bytes.data(), bytes.size()); written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN || errno == EINTR) {
      pollfd room{.fd = stream, .events = POLLOUT, .revents = 0};
      ::poll(&room, 1, -1);
    } else {
      return;
    }
  }
}

}  // namespace

OutputRelay::OutputRelay() : stop_(::eventfd(0, EFD_CLOEXEC), "an event") {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    // Two streams to one file share a pipe, which keeps their lines in order.
    if (::isatty(stream) != 0 || stand_in_for(stream) != stream) continue;
    std::array<int, 2> ends{-1, -1};
    std::ignore = ::pipe2(ends.data(), O_CLOEXEC);
    pipes_.push_back({stream, {ends[0], "a pipe"}, {ends[1], "a pipe"}});
  }
  thread_ = std::thread{[this] { relay(); }};
}

OutputRelay::~OutputRelay() {
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

int OutputRelay::stand_in_for(int stream) const {
  for (const Pipe& pipe : pipes_) {
    if (lead_to_one_file(pipe.stream, stream)) return pipe.write_end.get();
  }
  return stream;
}

void OutputRelay::flush() {
  const std::scoped_lock lock{mutex_};
  for (const Pipe& pipe : pipes_) {
    int waiting = 0;
    if (::ioctl(pipe.read_end.get(), FIONREAD, &waiting) < 0 || waiting == 0) continue;
    std::string bytes(static_cast<std::size_t>(waiting), '\0');
    const ssize_t count = ::read(pipe.read_end.get(), bytes.data(), bytes.size());
    if (count > 0) write_or_drop(pipe.stream, {bytes.data(), static_cast<std::size_t>(count)});
  }
}

void OutputRelay::relay() {
  std::vector<pollfd> sources{{.fd = stop_.get(), .events = POLLIN, .revents = 0}};
  for (const Pipe& pipe : pipes_)
    sources.push_back({.fd = pipe.read_end.get(), .events = POLLIN, .revents = 0});
  while (sources.front().revents == 0) {
    ::poll(sources.data(), sources.size(), -1);
    flush();
  }
}

}  // namespace hangfuzz::script
