// Copies of ranks that have done their set-up, from which later runs fork them.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "hangfuzz/sandbox/supervisor.hpp"
#include "hangfuzz/script/processes.hpp"

namespace hangfuzz::script {

// A rank is a function of the answers that it gets and the files that it sees. So a fork of a snapshot says
// again all that the rank had said, and stands for that rank only if, at each turn, the answer and the run's
// files are as they were. If not, the run starts again from earlier snapshots. The process checks the
// answers (hangfuzz/_launch/snapshot.py); the files are checked, and brought up to date, here.
class Snapshots {
 public:
  explicit Snapshots(sandbox::Supervisor& files) : files_(files) {}

  // Call it once the last run's ranks are gone.
  void begin_run(int world_size, bool is_plain);
  // `parent` would otherwise fork the rank. `as_usual` says that it starts as in the plain run.
  std::unique_ptr<Child> start(Channel& parent, ProcessSpec spec, const Settings& settings, bool as_usual);

  [[nodiscard]] std::vector<pid_t> processes() const;
  void clear() { by_world_size_.clear(); }

 private:
  using Files = std::shared_ptr<const sandbox::Image>;
  // From an answer of the engine's to the rank's next request.
  struct Turn {
    Files before;
    Files after;
  };
  struct Snapshot {
    Channel channel;
    pid_t process;
    std::vector<Turn> turns;
    int uses = 0;
    int misses = 0;
    bool has_child = false;
  };
  using OfRank = std::list<Snapshot>;  // Oldest first.
  class Recorder;
  class Replayer;
  class Bystander;

  Files present_files();
  static void tidy(OfRank& rank);
  [[noreturn]] void miss(Snapshot& snapshot, std::size_t turn);

  sandbox::Supervisor& files_;
  std::map<int, std::vector<OfRank>> by_world_size_;
  Files known_files_;
  bool files_may_have_changed_ = true;
  bool recording_ = false;
  bool starting_again_ = false;
  int misses_ = 0;             // In this run.
  std::size_t max_turns_ = 0;  // Of the snapshots that it may use.
};

}  // namespace hangfuzz::script
