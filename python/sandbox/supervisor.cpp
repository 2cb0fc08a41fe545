#include "hangfuzz/sandbox/supervisor.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "hangfuzz/sandbox/filter.hpp"
#include "hangfuzz/sandbox/image.hpp"
#include "hangfuzz/sandbox/network.hpp"
#include "hangfuzz/sandbox/scratch.hpp"
#include "hangfuzz/sandbox/syscalls.hpp"

namespace hangfuzz::sandbox {
namespace {

// Linux 6.6 can run us on the caller's CPU at once, which spares a trip through the scheduler.
constexpr unsigned long set_listener_flags = SECCOMP_IOW(4, std::uint64_t);
constexpr unsigned long wake_up_synchronously = 1;

// The name is abstract, so no file is left behind.
Descriptor listen_at(const std::string& name) {
  Descriptor door{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const auto size = offsetof(sockaddr_un, sun_path) + 1 + name.copy(&address.sun_path[1], name.size());
  checked(bind(door.get(), reinterpret_cast<const sockaddr*>(&address), static_cast<socklen_t>(size)));
  checked(listen(door.get(), SOMAXCONN));
  return door;
}

ucred peer_of(const Descriptor& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  checked(getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size));
  return peer;
}

// A guest's words, and the descriptor that came with them, if one did.
std::pair<std::string, std::optional<Descriptor>> receive_words(const Descriptor& connection) {
  std::string words(256, '\0');
  iovec data{words.data(), words.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  words.resize(static_cast<std::size_t>(checked(recvmsg(connection.get(), &message, MSG_CMSG_CLOEXEC))));
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return {words, std::nullopt};
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
  return {words, Descriptor{fd}};
}

void serve_one_call(Run& run, const Perimeter& perimeter, int listener) {
  seccomp_notif request{};
  if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0) return;  // The caller has given up.
  seccomp_notif_resp response{};
  response.id = request.id;
  try {
    const auto calls = served_syscalls();
    const auto call = std::ranges::find(calls, request.data.nr, &Syscall::number);
    if (call == calls.end()) fail(ENOSYS);
    const Caller caller{listener, request};
    perimeter.check(run, caller, call->number);
    const Reply reply = call->serve(run, caller);
    response.val = reply.value_or(0);
    response.flags = reply ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  } catch (const std::system_error& error) {
    response.error = -error.code().value();
    if (error.code().value() == ENOSPC)
      run.unsupported = "the temporary directory has no room for the run's files";
  }
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

}  // namespace

class Supervisor::Server {
 public:
  Server() {
    begin_run(false);
    watch(stop_);
    watch(door_);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // Signals are for the program's own threads.
    thread_ = std::thread{[this] { serve(); }};
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
    eventfd_write(stop_.get(), 1);
    thread_.join();
  }

  [[nodiscard]] const std::string& name() const { return name_; }

  void begin_run(bool keep_processes) {
    const std::scoped_lock lock{mutex_};
    while (!keep_processes && !listeners_.empty()) drop(listeners_, listeners_.begin()->first);
    run_.reset();
    run_.emplace(joined(scratch_.path(), "run"));
  }

  [[nodiscard]] std::optional<std::string> unsupported() {
    const std::scoped_lock lock{mutex_};
    return run_ ? run_->unsupported : std::nullopt;
  }

  template <typename Use>
  auto with_run(Use use) {
    const std::scoped_lock lock{mutex_};
    return use(run_.value());
  }

 private:
  using Descriptors = std::unordered_map<int, Descriptor>;

  void serve() {
    for (;;) {
      epoll_event event{};
      if (epoll_wait(events_.get(), &event, 1, -1) < 1) continue;
      const int fd = event.data.fd;
      if (fd == stop_.get()) return;
      const std::scoped_lock lock{mutex_};
      try {
        if (fd == door_.get()) {
          greet();
        } else if (guests_.contains(fd)) {
          hear(drop(guests_, fd));
        } else if (listeners_.contains(fd) && (event.events & EPOLLIN) != 0 && run_) {
          serve_one_call(*run_, perimeter_, fd);
        } else if (listeners_.contains(fd)) {
          drop(listeners_, fd);
        }
      } catch (const std::system_error&) {
        continue;  // That guest sees its connection close, and reports it.
      }
    }
  }

  // A guest is sent the filter, installs it, and sends back the filter's listener.
  void greet() {
    Descriptor guest{accept4(door_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    if (peer_of(guest).uid != geteuid()) return;
    checked(send(guest.get(), filter_program().data(), filter_program().size_bytes(), MSG_NOSIGNAL));
    keep(guests_, std::move(guest));
  }

  // One that sends no listener is inside already, and asks where it has tried to connect.
  void hear(const Descriptor& guest) {
    auto [words, listener] = receive_words(guest);
    if (listener) {
      perimeter_ = Perimeter{words};
      admit(guest, *std::move(listener));
    } else if (words == "?" && run_) {
      std::string lines;
      for (const std::string& line : std::exchange(run_->destinations[peer_of(guest).pid], {}))
        lines += line + '\n';
      checked(send(guest.get(), lines.data(), lines.size(), MSG_NOSIGNAL));
    }
  }

  void admit(const Descriptor& guest, Descriptor listener) {
    ioctl(listener.get(), set_listener_flags, wake_up_synchronously);
    keep(listeners_, std::move(listener));
    checked(send(guest.get(), "+", 1, MSG_NOSIGNAL));
  }

  void watch(const Descriptor& source) {
    epoll_event event{};
    event.events = EPOLLIN;
    event.data.fd = source.get();
    checked(epoll_ctl(events_.get(), EPOLL_CTL_ADD, source.get(), &event));
  }

  void keep(Descriptors& among, Descriptor source) {
    watch(source);
    const int fd = source.get();
    among.emplace(fd, std::move(source));
  }

  Descriptor drop(Descriptors& among, int fd) {
    epoll_ctl(events_.get(), EPOLL_CTL_DEL, fd, nullptr);
    return std::move(among.extract(fd).mapped());
  }

  Scratch scratch_;
  std::string name_ = scratch_.path().substr(scratch_.path().rfind('/') + 1);
  Descriptor events_{epoll_create1(EPOLL_CLOEXEC)};
  Descriptor stop_{eventfd(0, EFD_CLOEXEC)};
  Descriptor door_ = listen_at(name_);

  std::mutex mutex_;  // Guards the next four.
  std::optional<Run> run_;
  Perimeter perimeter_;
  Descriptors guests_;
  Descriptors listeners_;
  std::thread thread_;
};

Supervisor::Supervisor() {
  try {
    check_kernel_support();
    server_ = std::make_unique<Server>();
  } catch (const std::system_error& error) {
    throw Unavailable{std::string{"cannot keep the run from changing your files: "} + error.what()};
  }
}

Supervisor::~Supervisor() = default;

std::string Supervisor::environment() const { return "HANGFUZZ_SANDBOX=" + server_->name(); }

void Supervisor::begin_run(bool keep_processes) { server_->begin_run(keep_processes); }

std::optional<std::string> Supervisor::unsupported() const { return server_->unsupported(); }

std::set<std::string> Supervisor::take_written(pid_t thread) {
  return server_->with_run([&](Run& run) { return std::exchange(run.written[thread], {}); });
}

std::vector<std::string> Supervisor::own_files() const {
  return server_->with_run([](const Run& run) { return run.overlay.own_files(); });
}

std::shared_ptr<const Image> Supervisor::image(const std::shared_ptr<const Image>& earlier) const {
  try {
    return server_->with_run([&](const Run& run) { return Image::of(run.overlay, earlier); });
  } catch (const std::system_error&) {
    return nullptr;
  }
}

bool Supervisor::restore(const Image& wanted, const Image& present) {
  try {
    server_->with_run([&](Run& run) { wanted.restore(run.overlay, present); });
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace hangfuzz::sandbox
