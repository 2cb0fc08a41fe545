// A script's processes: what lasts from run to run, and the run in progress.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "hangfuzz/sandbox/recording.hpp"
#include "hangfuzz/sandbox/supervisor.hpp"
#include "hangfuzz/script/output_relay.hpp"
#include "hangfuzz/script/proxy.hpp"
#include "hangfuzz/script/restart.hpp"
#include "hangfuzz/script/snapshots.hpp"

namespace hangfuzz::script {

class Host {
 public:
  Host(Job job, const Settings& settings, Purpose purpose, const sandbox::Recording* recording = nullptr);

  void run_rank(Rank& rank);
  // How many ranks the script starts itself, if it does.
  std::optional<int> spawned_ranks();

 private:
  WarmParent& parent(std::int64_t seed);
  void after_rank(Rank& rank);
  std::int64_t choose_seed(Rank& rank, const Point& point);
  void reset_parents();
  void reset();
  void begin_run(Rank& rank);
  void start_launcher(Rank& rank);
  std::optional<int> launch(std::int64_t seed, const detail::Placement& placement);
  std::optional<int> ranks_spawned(Message message);
  void check_spawned(int ranks, int world_size) const;
  [[nodiscard]] ProcessSpec spec_for(Role role, const detail::Placement& placement) const;
  void serve(Rank& rank);
  bool next_spawn(Rank& rank);

  Job job_;
  Settings settings_;
  Purpose purpose_;
  const sandbox::Recording* recording_;  // With --allow-network.
  std::unique_ptr<OutputRelay> relay_;   // If the script's output is shown.
  std::unique_ptr<sandbox::Supervisor> sandbox_;
  std::map<std::int64_t, WarmParent> parents_;  // By hash seed.
  int gpus_ = 2;                                // On each node.
  int world_size_ = 0;
  int lost_parents_ = 0;
  std::optional<bool> script_spawns_;  // Once it has been tried.
  bool trains_alone_ = false;          // So it was not tried to its end.
  std::optional<Snapshots> snapshots_;
  Attempt next_attempt_;

  RunState run_;
  Attempt attempt_;
  std::vector<std::string> planned_;  // As in ProcessSpec.
  std::optional<Restarts> restarts_;  // Unless the job has been restarted.
  std::unique_ptr<Child> launcher_;
  int spawns_ = 0;  // The sets of ranks that the launcher has started.
  int ended_ = 0;   // The ranks that have finished, of the latest set.
  bool rank_left_ = false;
};

}  // namespace hangfuzz::script
