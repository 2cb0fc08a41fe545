#include "hangfuzz/sandbox/supervisor.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <future>
#include <mutex>
#include <sstream>
#include <thread>
#include <unordered_map>

#include "hangfuzz/sandbox/filter.hpp"
#include "hangfuzz/sandbox/image.hpp"
#include "hangfuzz/sandbox/network.hpp"
#include "hangfuzz/sandbox/scratch.hpp"
#include "hangfuzz/sandbox/sockets.hpp"
#include "hangfuzz/sandbox/syscalls.hpp"

namespace hangfuzz::sandbox {
namespace {

// Linux 6.6 can run us on the caller's CPU at once, which spares a trip through the scheduler.
constexpr unsigned long set_listener_flags = SECCOMP_IOW(4, std::uint64_t);
constexpr unsigned long wake_up_synchronously = 1;

Descriptor listen_at(const std::string& name) {
  Descriptor door{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  const AbstractAddress address{name};
  checked(bind(door.get(), address.get(), address.size()));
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
  std::string words(std::size_t{32} << 10U, '\0');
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
    if (means_no_room(error.code().value())) run.note_no_room();
  }
  run.count_call();
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream{text};
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// Whether it matters when, and how often, an import did this: it removed something, or changed the job's
// folder. That folder may be the user's home, whose hidden folders hold only caches and settings.
bool is_part_of_job(const Entry& change, const std::string& folder) {
  if (is_bytecode(change.path)) return false;
  std::error_code ignored;
  const bool replaces = change.is_directory() && std::filesystem::exists(change.path, ignored);
  return !change.exists() || replaces ||
         (is_below(change.path, folder) && change.path[folder.size() + 1] != '.');
}

}  // namespace

class Supervisor::Server {
 public:
  explicit Server(KeptFiles earlier) : libraries_{joined(scratch_.path(), "libraries"), std::move(earlier)} {
    begin_run();
    watch(stop_);
    watch(door_);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // Signals are for the program's own threads.
    thread_ = std::thread{[this] {
      started_.set_value();
      serve();
    }};
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    started_.get_future()
        .wait();  // A fork may follow, and must not copy a lock that the thread's start holds.
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
    eventfd_write(stop_.get(), 1);
    thread_.join();
  }

  [[nodiscard]] std::string address() const { return name_ + " " + clock_.path(); }

  [[nodiscard]] const std::string& door() const { return name_; }
  [[nodiscard]] const Activity& activity() const { return *activity_; }

  [[nodiscard]] std::string spare_path() const { return joined(scratch_.path(), "spare"); }

  KeptFiles kept_files() {
    const std::scoped_lock lock{mutex_};
    return libraries_.kept();
  }

  void begin_run() {
    const std::scoped_lock lock{mutex_};
    replace_run();
  }

  void set_time(double seconds) {
    if (seconds == clock_.engine_time) return;
    const std::scoped_lock lock{mutex_};
    run_->overlay.times().catch_up();
    clock_.engine_time = seconds;
  }

  template <typename Use>
  auto with_run(Use use) {
    const std::scoped_lock lock{mutex_};
    return use(*run_);
  }

 private:
  // A process that has entered, with all its descendants.
  struct Family {
    Descriptor listener;
    pid_t founder;
    Perimeter perimeter;
    std::unique_ptr<Run> imports{};  // Its view while the founder imports libraries.
  };

  void replace_run() {
    run_.reset();
    clock_.reset();
    run_ = std::make_unique<Run>(joined(scratch_.path(), "run"), libraries_, &clock_);
  }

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
          unwatch(fd);
          hear(guests_.extract(fd).mapped());
        } else if (families_.contains(fd) && (event.events & EPOLLIN) != 0) {
          const Family& family = families_.at(fd);
          serve_one_call(family.imports ? *family.imports : *run_, family.perimeter, fd);
        } else if (families_.contains(fd)) {
          unwatch(fd);
          families_.erase(fd);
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
    watch(guest);
    const int fd = guest.get();
    guests_.emplace(fd, std::move(guest));
  }

  // One that sends no listener is inside already, and has a request: a verb, and a line for each argument.
  void hear(const Descriptor& guest) {
    auto [words, listener] = receive_words(guest);
    const pid_t process = peer_of(guest).pid;
    std::string reply = "+";
    if (listener) {
      const int fd = listener->get();
      ioctl(fd, set_listener_flags, wake_up_synchronously);
      watch(*listener);
      families_.emplace(fd, Family{*std::move(listener), process, Perimeter{words}});
    } else if (words == "destinations") {
      for (const std::string& line : std::exchange(run_->destinations[process], {})) reply += line + '\n';
    } else if (words == "begin_run") {
      replace_run();
      run_->history.emplace(*activity_);
    } else if (words == "unsupported") {
      run_->check_room();
      reply += run_->unsupported.value_or("");
    } else if (words.starts_with("disks\n")) {
      run_->disks.add_rank(process, lines_of(words.substr(words.find('\n') + 1)));
    } else if (words == "date_writes") {
      run_->overlay.times().catch_up();
    } else {
      reply += answer_founder(process, lines_of(words));
    }
    checked(send(guest.get(), reply.data(), reply.size(), MSG_NOSIGNAL));
  }

  std::string answer_founder(pid_t founder, const std::vector<std::string>& request) {
    const auto found =
        std::ranges::find(families_, founder, [](const auto& item) { return item.second.founder; });
    if (found == families_.end() || request.empty()) fail(EINVAL);
    Family& family = found->second;
    const std::string& verb = request.front();
    if (verb == "network") {
      family.perimeter = Perimeter{request.back()};
      return {};
    }
    if (verb == "python_path") {
      libraries_.put_on_pythons_path(request.back());
      return {};
    }
    if (verb == "begin_imports") libraries_.set_installations({request.begin() + 1, request.end()});
    std::string outcome;
    if (family.imports) libraries_.save_bytecode_from(family.imports->overlay);
    if (family.imports && verb == "keep_imports") outcome = keep(*family.imports, request);
    family.imports.reset();
    if (verb != "end_imports") {
      const std::string directory = joined(scratch_.path(), "imports-" + std::to_string(founder));
      family.imports = std::make_unique<Run>(directory, libraries_, nullptr);
    }
    return outcome;
  }

  // If the request names the job's folder, changes that are part of the job are refused.
  std::string keep(Run& imports, const std::vector<std::string>& request) {
    imports.check_room();
    const std::vector<Entry> changes = imports.overlay.net_changes();
    const auto matters = [&](const Entry& change) {
      return !libraries_.is_installed(change.path) && is_part_of_job(change, request.back());
    };
    if (request.size() > 1 && (imports.unsupported || std::ranges::any_of(changes, matters)))
      return "refused";
    libraries_.take_from(imports.overlay);
    return std::ranges::all_of(changes, is_bytecode, &Entry::path) ? "nothing" : "kept";
  }

  void watch(const Descriptor& source) {
    epoll_event event{};
    event.events = EPOLLIN;
    event.data.fd = source.get();
    checked(epoll_ctl(events_.get(), EPOLL_CTL_ADD, source.get(), &event));
  }

  void unwatch(int fd) { epoll_ctl(events_.get(), EPOLL_CTL_DEL, fd, nullptr); }

  Scratch scratch_;
  std::string name_ = scratch_.path().substr(scratch_.path().rfind('/') + 1);
  Descriptor events_{epoll_create1(EPOLL_CLOEXEC)};
  Descriptor stop_{eventfd(0, EFD_CLOEXEC)};
  Descriptor door_ = listen_at(name_);

  JobClock clock_;
  std::shared_ptr<Activity> activity_ = Activity::create();

  std::mutex mutex_;  // Guards the next four.
  LibraryFiles libraries_;
  std::unique_ptr<Run> run_;
  std::unordered_map<int, Descriptor> guests_;
  std::unordered_map<int, Family> families_;  // By listener.
  std::promise<void> started_;
  std::thread thread_;
};

Supervisor::Supervisor(KeptFiles earlier) {
  try {
    check_kernel_support();
    server_ = std::make_unique<Server>(std::move(earlier));
  } catch (const std::system_error& error) {
    throw Unavailable{std::string{"cannot keep the run from changing your files: "} + error.what()};
  }
}

Supervisor::~Supervisor() = default;

std::string Supervisor::environment() const { return "HANGFUZZ_SANDBOX=" + server_->address(); }

std::string Supervisor::spare_path() const { return server_->spare_path(); }

KeptFiles Supervisor::kept_files() const { return server_->kept_files(); }

const std::string& Supervisor::door() const { return server_->door(); }

const Activity& Supervisor::activity() const { return server_->activity(); }

void Supervisor::begin_run() { server_->begin_run(); }

void Supervisor::set_time(double seconds) { server_->set_time(seconds); }

std::optional<std::string> Supervisor::unsupported() const {
  return server_->with_run([](Run& run) {
    run.check_room();
    return run.unsupported;
  });
}

std::set<std::string> Supervisor::take_written(pid_t thread) {
  return server_->with_run([&](Run& run) { return std::exchange(run.written[thread], {}); });
}

std::vector<std::string> Supervisor::own_files() const {
  return server_->with_run([](const Run& run) { return run.overlay.own_files(); });
}

std::shared_ptr<const Image> Supervisor::image(const std::shared_ptr<const Image>& earlier) const {
  try {
    return server_->with_run([&](Run& run) {
      FileTimes& times = run.overlay.times();
      times.catch_up();
      const bool has_written =
          std::exchange(run.stamp_of_image, times.latest_stamp()) != times.latest_stamp();
      if (!run.latest_image || has_written || !times.is_virtual())
        run.latest_image = Image::of(run.overlay, earlier);
      return run.latest_image;
    });
  } catch (const std::system_error&) {
    return nullptr;
  }
}

bool Supervisor::restore(const Image& wanted, const Image& present) {
  try {
    server_->with_run([&](Run& run) {
      run.latest_image.reset();
      wanted.restore(run.overlay, present);
    });
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace hangfuzz::sandbox
