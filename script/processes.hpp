// The Python processes of a simulated job: warm parents, and the children that they fork.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/script/channel.hpp"
#include "hangfuzz/script/interpreter.hpp"
#include "hangfuzz/script/script.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::script {

enum class Role : std::uint8_t {
  rank,
  launcher,  // Runs a script that may start ranks itself. If it does, it forks them on request.
};

// A start that only shows whether the script is a launcher. It ends before the script can train for long.
enum class Trial : std::uint8_t {
  none,
  alone,
  as_rank,  // With torchrun's variables.
};

enum class Purpose : std::uint8_t {
  run,
  probe,  // Only to see whether the script starts ranks itself. Its output is not shown.
};

// Which start of the job a process belongs to.
struct Attempt {
  double restarted_at = 0;  // On the script's clock; 0 before any restart.
  bool had_ended = false;   // The job had run to its end before this restart.
  bool was_saving = false;  // It was killed in the middle of a write.

  [[nodiscard]] bool is_first() const { return restarted_at == 0; }
};

// What a new process is to be.
struct ProcessSpec {
  Role role = Role::rank;
  Trial trial = Trial::none;  // Of a launcher.
  detail::Placement placement{};
  Attempt attempt{};
  bool may_restart = false;
  bool may_snapshot = false;
  std::vector<std::string> planned{};  // The points that the run varies.

  [[nodiscard]] bool turns_tests() const;
};

// A process ended without saying why.
struct Death : RankError {
  Death(RankError error, std::string python_stack)
      : RankError(std::move(error)), stack(std::move(python_stack)) {}
  std::string stack;
};

// Any Python process may answer with an error, in place of what was expected.
void throw_if_error(const Message& received);

Descriptor memory_file(const char* name);

// A rank's process, or a launcher. It is killed, with all that it started, when this is destroyed.
class Child {
 public:
  // `parent` is the channel of a process that forks on request, and must outlive this. `payloads` is the file
  // for the values of its calls.
  Child(Channel& parent, const ProcessSpec& spec, const Settings& settings, int payloads);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  Channel& channel() { return channel_; }
  [[nodiscard]] pid_t id() const { return process_; }

  void send(const Message& message) const { channel_.send(message); }
  // The next message. Throws what its death or its silence amounts to, and the errors that it reports.
  Message receive();

 private:
  Child(Channel& parent, std::pair<Channel, Descriptor> ends, const ProcessSpec& spec, double patience,
        int payloads);

  [[noreturn]] void explain_death();
  [[noreturn]] void explain_silence();
  [[noreturn]] void explain_shortage(const std::string& shortage);
  [[nodiscard]] std::string log() const;

  Channel* parent_;
  Channel channel_;
  Descriptor log_;  // Where Python writes its stack on a fatal signal.
  std::string name_;
  double patience_;
  std::uint64_t earlier_memory_kills_;
  pid_t process_ = 0;
};

// A process that has imported the script's libraries, so that each fork of it starts at once.
class WarmParent {
 public:
  // The job is added to the command of `startup`.
  WarmParent(const Job& job, Purpose purpose, int gpus, const Startup& startup);
  WarmParent(const WarmParent&) = delete;
  WarmParent& operator=(const WarmParent&) = delete;
  ~WarmParent();

  Channel& channel() { return channel_; }
  [[nodiscard]] bool script_may_spawn() const { return script_may_spawn_; }
  [[nodiscard]] bool script_uses_sets() const { return script_uses_sets_; }
  // False if a library has counted the GPUs as it loaded, and there were not this many.
  [[nodiscard]] bool suits(int gpus) const { return !counted_gpus_ || gpus == gpus_; }

  // Ends what is left of the last run but `spared`, and imports the library modules that its ranks had to.
  // Returns false if the process has died.
  [[nodiscard]] bool reset(const std::set<std::string>& modules, std::span<const pid_t> spared);

 private:
  WarmParent(std::pair<Channel, Descriptor> ends, const Job& job, Purpose purpose, int gpus, Startup startup);

  [[nodiscard]] bool await_ready();

  Channel channel_;
  pid_t process_ = 0;
  int gpus_;
  bool counted_gpus_ = false;
  bool script_may_spawn_ = false;
  bool script_uses_sets_ = false;
};

}  // namespace hangfuzz::script
