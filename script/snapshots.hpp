// Copies of ranks from their set-up and from the ends of steps, at which later runs start.
//
// Snapshots change neither the findings nor the trace hash. Each finding is confirmed by a run without them;
// if that ends otherwise, they are switched off, with a note.
#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "hangfuzz/script/rank_process.hpp"
#include "hangfuzz/script/transcript.hpp"

namespace hangfuzz::script {

// A rank is a function of the answers that it gets and the files that it sees. So the engine plays a
// snapshot's transcript in the rank's place, and forks the snapshot only if the answers, the values and the
// files have been as they were. If not, the run starts again from earlier snapshots.
// hangfuzz/_launch/snapshots is the other end.
class Snapshots {
 public:
  // How far a rank has come.
  struct Position {
    std::uint64_t steps = 0;
    std::uint64_t answers = 0;  // Since the last step.
    auto operator<=>(const Position&) const = default;
  };
  struct Snapshot {
    Channel channel;
    pid_t process = 0;
    Transcript transcript{};
    Position position{};
    double seconds = 0;  // Of CPU time that it spares.
    bool turns_tests = false;
    int uses = 0;
    int misses = 0;
    std::uint64_t last_run = 0;
    bool has_child = false;
  };
  using OfRank = std::list<Snapshot>;

  explicit Snapshots(sandbox::Supervisor& sandbox) : files_(sandbox) {}

  // Call it once the last run's ranks are gone, and before its files are.
  void begin_run(int world_size, bool is_plain, bool is_restart);
  // The latest one that may suit the plan. Null if there is none.
  Snapshot* find(const ProcessSpec& spec, std::uint64_t max_steps);
  void add(const ProcessSpec& spec, Snapshot snapshot);
  // The run has gone another way than the snapshot's, after `position`.
  [[noreturn]] void miss(Snapshot* snapshot, Position position);

  RunFiles& files() { return files_; }
  // Whether this is the plain run from which the search will learn where its plans begin.
  [[nodiscard]] bool is_first_run() const { return is_first_run_; }
  [[nodiscard]] std::vector<pid_t> processes() const;
  void clear() { by_world_size_.clear(); }

 private:
  OfRank& of_rank(const ProcessSpec& spec);

  RunFiles files_;
  std::map<int, std::vector<OfRank>> by_world_size_;
  std::set<int> run_plainly_;  // The rank counts.
  std::uint64_t runs_ = 0;
  bool is_first_run_ = false;
  bool starting_again_ = false;
  int misses_ = 0;     // In this run.
  Position latest_{};  // Of the snapshots that it may use.
};

}  // namespace hangfuzz::script
