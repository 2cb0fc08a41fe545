// A call is paired when its host makes it, and put on a stream. It completes when every member's call is at
// the front of its stream. When no rank can run, the engine lets senders finish early, then releases ranks
// that were held back at a race, then moves the clock. If none applies, the run is over.
#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/sim/call_window.hpp"
#include "hangfuzz/sim/chooser.hpp"
#include "hangfuzz/sim/groups.hpp"
#include "hangfuzz/sim/matcher.hpp"
#include "hangfuzz/sim/races.hpp"
#include "hangfuzz/sim/restarts.hpp"
#include "hangfuzz/sim/simulated_rank.hpp"
#include "hangfuzz/trace/divergence.hpp"

namespace hangfuzz::sim {

// One run: the parts that its ranks share, and the loop that drives them until none can move.
struct Engine {
  struct Replicas {
    bool declared = false;
    std::vector<ReplicaDigest> digests;
  };

  Engine(Loop loop_to_run, const Job& job_to_run);

  // Returns when all ranks have ended, none can move, a timeout has passed or the run was given up. The ranks
  // stay as they are until end().
  void run(const Plan& plan, const RunOptions& run_options);
  void end() { scheduler.unwind_all(); }

  // Called by a rank whenever it does something, so that a run that never ends is noticed.
  void count_call(int rank, const Site& site) {
    idle_steps = 0;
    options.heartbeat->beats.store(++beats, std::memory_order_relaxed);
    if (++calls > next_review_) [[unlikely]]
      review(rank, site);
  }
  // Call it before a rank's call or wait. Only the thread that runs the fibers can switch between them.
  void check_thread(int rank, const Site& site) const {
    if (Fiber::running_stack() == nullptr) [[unlikely]]
      end_process_from_other_thread(rank, site);
  }
  void count_step(int rank, const Site& site);
  // Ends the run as inconclusive. Only the first reason is kept.
  void give_up(std::string reason, int rank, const Site& site);

  [[nodiscard]] std::span<const std::unique_ptr<SimulatedRank>> ranks() const {
    return {all_ranks.data(), world_size};
  }

  [[nodiscard]] bool all_have_finished() const;
  // False if the run shows that points::new_algorithm can change nothing.
  [[nodiscard]] bool could_meet_a_new_algorithm() const;

  Loop loop;
  Job job;
  Parameters parameters;
  Scheduler scheduler;
  Streams streams{scheduler};
  Matcher matcher{streams, scheduler};
  Races races{scheduler};
  Restarts restarts{*this};
  Groups groups;
  CallWindow window;
  Chooser chooser;
  std::vector<std::unique_ptr<SimulatedRank>> all_ranks;  // Kept from run to run, so there may be spares.

  RunOptions options;
  std::size_t world_size = 0;
  Launching launching;
  bool serial_kernels = false;
  bool new_algorithms = false;
  bool met_a_new_kind = false;     // Of collective, on a communicator that had made others.
  std::uint64_t launch_queue = 0;  // How many operations a stream holds before the host blocks.
  std::uint64_t calls = 0;
  std::uint64_t idle_steps = 0;
  std::uint64_t beats = 0;
  std::map<std::string, std::string, std::less<>> store;
  std::multimap<std::string, int, std::less<>> store_waiters;
  std::map<std::pair<int, std::string>, Replicas> replicas;  // By group and name.
  std::vector<std::string> notes;
  std::vector<Warning> warnings;
  std::size_t cut_ranks = 0;
  bool a_rank_handled_a_fault = false;
  std::vector<int> may_go_on;  // Those of the cut ranks that can make one more step.
  bool went_past_cut = false;
  bool suspects_short_epochs = false;
  ShortLoops short_loops = ShortLoops::none;
  std::vector<std::string_view> rules;
  std::vector<std::string> left_out;
  std::vector<LineReport> lines;
  std::vector<std::string> retracted;
  std::vector<detail::Contribution> contributions;
  TestLog tests;
  std::string instead_of_finding;  // Why a finding would be inconclusive.
  std::optional<Finding> instead_of_ok;
  std::optional<Finding> given_up;
  bool endless = false;
  bool has_rejoined = false;
  bool used_snapshots = false;
  bool time_observed = false;  // A rank has read the clock or polled a call, and so could notice a delay.
  bool futile_pause = false;
  std::vector<RaceOffer> race_offers;
  std::exception_ptr bad_input;
  std::optional<detail::StartAgain> start_again;

 private:
  void reset(const Plan& plan, const RunOptions& run_options, bool is_restart);
  void drive();
  [[noreturn]] void end_process_from_other_thread(int rank, const Site& site) const;
  void review(int rank, const Site& site);
  void never_ends(int rank, const Site& site);
  bool let_a_host_run_ahead();
  bool go_past_cut();
  bool times_out_before(double time);

  Heartbeat own_heartbeat_;
  std::uint64_t next_review_ = 0;  // In calls.
  double last_check_ = 0;
  double earliest_deadline_ = 0;
};

}  // namespace hangfuzz::sim
