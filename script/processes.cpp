#include "hangfuzz/script/processes.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "hangfuzz/script/interpreter.hpp"
#include "hangfuzz/script/memory.hpp"
#include "hangfuzz/script/verbs.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::script {
namespace {

// How many processes the kernel has killed for want of memory.
std::uint64_t memory_kills() {
  std::ifstream counters{"/proc/vmstat"};
  std::string name;
  std::uint64_t count = 0;
  while (counters >> name >> count) {
    if (name == "oom_kill") return count;
  }
  return 0;
}

Message answer_of(Channel& parent) {
  std::optional<Message> answer = parent.receive();
  if (!answer) throw Unsupported{"the Python process that starts the ranks has died"};
  throw_if_error(*answer);
  return *std::move(answer);
}

// The innermost line of the user's in a stack that Python wrote. Only Python can tell whose a file is.
Site users_line(Channel& parent, const std::string& stack) {
  parent.send(Message::of("locate", stack));
  Message answer = answer_of(parent);
  return answer.site();
}

}  // namespace

void throw_if_error(const Message& received) {
  if (received.verb() != verbs::error) return;
  Message message = received;
  message.text();
  const std::string_view kind = message.text();
  const std::string text{message.text()};
  if (kind == "memory") throw TooLarge{fmt::format("{}: out of memory. {}", text, how_to_shrink), "memory"};
  if (kind == "input") throw BadInput{text};
  throw Unsupported{text, message.site()};
}

bool ProcessSpec::turns_tests() const {
  return std::ranges::any_of(planned, [](const std::string& point) { return point.starts_with("branch."); });
}

Descriptor memory_file(const char* name) { return {::memfd_create(name, MFD_CLOEXEC), "shared memory"}; }

Child::Child(Channel& parent, const ProcessSpec& spec, const Settings& settings, int payloads)
    : Child(parent, Channel::open(settings.patience), spec, settings.patience, payloads) {}

Child::Child(Channel& parent, std::pair<Channel, Descriptor> ends, const ProcessSpec& spec, double patience,
             int payloads)
    : parent_(&parent),
      channel_(std::move(ends.first)),
      log_(memory_file("hangfuzz-log")),
      name_(spec.role == Role::rank ? fmt::format("rank {}", spec.placement.rank) : "the script"),
      patience_(patience),
      earlier_memory_kills_(memory_kills()) {
  const detail::Placement& place = spec.placement;
  Message request = Message::of("fork", place.rank, place.world_size, place.local_rank, place.local_size,
                                spec.role == Role::launcher, spec.may_snapshot, spec.may_restart,
                                spec.attempt.restarted_at, static_cast<int>(spec.trial));
  for (const std::string& point : spec.planned) request.add(point);
  parent.send(request, std::array{ends.second.get(), payloads, log_.get()});
  process_ = answer_of(parent).number();
}

// The parent reaps it only when it is reset, so the number cannot have passed to another process.
Child::~Child() { ::kill(-process_, SIGKILL); }

Message Child::receive() {
  try {
    std::optional<Message> message = channel_.receive();
    if (!message) explain_death();
    throw_if_error(*message);
    return *std::move(message);
  } catch (const Channel::Silence&) {
    explain_silence();
  } catch (const Channel::Shortage& shortage) {
    explain_shortage(shortage.what);
  }
}

std::string Child::log() const {
  std::string text(std::size_t{16} << 10U, '\0');
  text.resize(std::max<ssize_t>(::pread(log_.get(), text.data(), text.size(), 0), 0));
  std::erase(text, '\0');
  return text.substr(0, text.find("\nExtension modules"));
}

void Child::explain_death() {
  parent_->send(Message::of("status", process_));
  const int status = answer_of(*parent_).number();  // Negative for a signal.
  if (status == -SIGKILL && memory_kills() > earlier_memory_kills_) {
    throw TooLarge{fmt::format("{} ran out of memory. {}", name_, how_to_shrink), "memory"};
  }
  const std::string stack = log();
  const std::string how =
      status < 0 ? "was killed by " + describe_signal(-status) : fmt::format("ended with status {}", status);
  throw Death{{"the process " + how, users_line(*parent_, stack), RankError::About::other}, stack};
}

void Child::explain_shortage(const std::string& shortage) {
  ::kill(process_, SIGRTMAX);  // Asks for its stack.
  // On a busy machine it may not run at once. Until it does it takes no more memory.
  for (int tries = 0; tries < 100 && log().find(" in main\n") == std::string::npos; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
  }
  ::kill(-process_, SIGKILL);
  const Site site = users_line(*parent_, log());
  const std::string place = site.line == 0 ? name_ : fmt::format("{} at {}:{}", name_, site.file, site.line);
  throw TooLarge{fmt::format("stopped {}, since {}. {}", place, shortage, how_to_shrink), "memory"};
}

void Child::explain_silence() {
  ::kill(process_, SIGRTMAX);  // Asks for its stack.
  std::this_thread::sleep_for(std::chrono::milliseconds{500});
  throw Unsupported{fmt::format("{} made no distributed call for {:g} s: it is in an endless loop, waits for "
                                "something outside torch.distributed, or needs a longer --patience",
                                name_, patience_),
                    users_line(*parent_, log())};
}

WarmParent::WarmParent(const Job& job, Purpose purpose, int gpus, const Startup& startup)
    : WarmParent(Channel::open(0), job, purpose, gpus, startup) {
  if (await_ready()) return;
  siginfo_t end{};
  ::waitid(P_PID, static_cast<id_t>(process_), &end, WEXITED | WNOWAIT);
  if (end.si_code == CLD_KILLED && (end.si_status == SIGKILL || end.si_status == SIGTERM))
    throw Unsupported{"the Python process that starts the ranks was killed"};
  throw BadInput{fmt::format("'{}' could not load the hangfuzz package, or the script's libraries",
                             startup.command.front())};
}

WarmParent::WarmParent(std::pair<Channel, Descriptor> ends, const Job& job, Purpose purpose, int gpus,
                       Startup startup)
    : channel_(std::move(ends.first)), gpus_(gpus) {
  std::string parameters;
  for (const auto& [key, value] : job.parameters) parameters += fmt::format("{}={} ", key, value);
  std::vector<std::string>& command = startup.command;
  command.insert(command.end(), {std::to_string(job.backend == Backend::nccl ? gpus : 0),
                                 purpose == Purpose::probe ? "1" : "0", parameters, job.target});
  command.insert(command.end(), job.arguments.begin(), job.arguments.end());
  startup.link = ends.second.get();
  process_ = start(startup);
}

WarmParent::~WarmParent() {
  channel_.close();
  reap(process_);
}

bool WarmParent::reset(const std::set<std::string>& modules, std::span<const pid_t> spared) {
  Message request = Message::of("reset", fmt::format("{}", fmt::join(spared, " ")));
  for (const std::string& module : modules) request.add(module);
  channel_.send(request);
  return await_ready();
}

bool WarmParent::await_ready() {
  std::optional<Message> ready = channel_.receive();
  if (!ready) return false;
  throw_if_error(*ready);
  script_may_spawn_ = ready->flag();
  script_uses_sets_ = ready->flag();
  counted_gpus_ = ready->flag();
  return true;
}

}  // namespace hangfuzz::script
