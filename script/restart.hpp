// The job is killed, or ends, and is started again on the files that it wrote.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "hangfuzz/loop/rank.hpp"
#include "hangfuzz/sandbox/supervisor.hpp"
#include "hangfuzz/script/processes.hpp"

namespace hangfuzz::script {

// Offers to restart a job, once. hangfuzz/_launch/restart.py is the other end.
//
// A restart is worth trying once the job has written to a path that it looked for before it began to train.
// It is killed with every rank at the start of the same backward pass, or with one in the middle of a write.
class Restarts {
 public:
  // `sleeping` counts the ranks that are asleep. Before a restart is thrown, `next_attempt` is filled in.
  Restarts(sandbox::Supervisor& files, const int& sleeping, Attempt& next_attempt)
      : files_(files), sleeping_(sleeping), next_attempt_(next_attempt) {}

  // A rank is about to make a backward pass. Returns whether it need report later ones.
  bool before_step(Rank& rank, const Site& site, Message& request);
  // The rank's main thread has written these paths.
  void note_written(int rank, std::set<std::string> paths);
  // A rank is about to write a file. If this is true it writes half, and calls kill_job.
  bool is_killed_saving(Rank& rank, const Site& site, const std::string& path);
  [[noreturn]] void kill_job(Rank& rank, const Site& site);
  // A rank has run its program to the end.
  void before_exit(Message& request);
  // All ranks have ended, and this one last.
  void after_job(Rank& rank);

 private:
  void read_report(Message& request);
  [[nodiscard]] bool has_new_checkpoint();
  [[noreturn]] void restart(bool had_ended);

  sandbox::Supervisor& files_;
  const int& sleeping_;
  Attempt& next_attempt_;
  std::set<std::string> sought_;
  std::set<int> training_;         // The ranks that have begun to train,
  std::set<std::string> written_;  // and what they have written since the latest step began.
  std::uint64_t furthest_step_ = 0;
  std::set<std::uint64_t> steps_after_saves_;
  bool saves_in_background_ = false;
  bool is_saving_ = false;
  double latest_clock_ = 0;
  int stopped_ = 0;
};

// Whether a restarted job that has failed only refuses to start over its own output, and is right to. If not,
// its resume is broken. `evidence` is what refusal_evidence in restart.py gives.
// A refusal is a deliberate stop before the first backward pass, or a FileExistsError, in a job that has read
// no file that it wrote. If the job had run to its end, its own code may stop after reading one.
bool is_refusal(const sandbox::Supervisor& files, const Attempt& attempt, Message& evidence);

}  // namespace hangfuzz::script
