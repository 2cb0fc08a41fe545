#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "hangfuzz/fuzz/blocks.hpp"
#include "hangfuzz/fuzz/journal.hpp"
#include "hangfuzz/fuzz/plain_run.hpp"
#include "hangfuzz/fuzz/plan_order.hpp"
#include "hangfuzz/fuzz/settings.hpp"
#include "hangfuzz/fuzz/space.hpp"

namespace hangfuzz::fuzz {

// What the runs show, beyond the journal's counts. Each thing is told once.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual void on_point(const sim::PointInfo& point) = 0;
  virtual void on_note(const std::string& note) = 0;
  virtual void on_warning(const Warning& warning) = 0;
  virtual void on_rules(std::string_view name) = 0;
  virtual void on_cut(const std::string& what) = 0;
  virtual void on_line(const sim::LineReport& report) = 0;
  virtual void on_handled_error(const HandledError& error) = 0;
  // For each plain run that came to the point.
  virtual void on_plain_point(const std::string& point, bool can_vary) = 0;
  virtual void on_finding(const Finding& finding, bool endless) = 0;
  // All that another worker needs in order to make no plain run itself.
  virtual void on_prepared(const PlainRuns& runs) = 0;
};

// The part of a campaign that runs the loop, inside a worker process.
class Explorer {
 public:
  Explorer(const Target& target, Journal& journal, Listener& listener);

  // `number` is 0 for a run that is not counted. With `record` every step is run, and the outcome holds the
  // trace.
  sim::Outcome run(const Plan& plan, std::uint64_t number, bool record);
  // Returns early, after an endless run, when the journal says to stop or when all has been tried, with the
  // place to go on from.
  std::uint64_t run_block(const Block& block);
  // Enumerates at the block's one rank count, within `end - 1` runs. Returns `end` if that was enough.
  std::uint64_t exhaust(const Block& block, int faults);
  // Takes what another worker has told its listener.
  void adopt(PlainRuns runs);
  // What still applies of a plan that was stored. See outdated_turns.hpp.
  Plan up_to_date(const Plan& stored);
  // See deciding_test.hpp.
  std::vector<Decision> explain(const Finding& finding);

 private:
  sim::Outcome run_for(bool may_rejoin, const Plan& plan, std::uint64_t number, bool record);
  sim::Outcome simulate(const Plan& plan, sim::RunOptions options, bool may_rejoin);
  bool is_news(const sim::Outcome& outcome);
  void keep_plain_run(int world_size, const sim::Outcome& outcome, const CourseRecorder& steps);
  Branches branches_at(int world_size);
  PlainRun& plain_run(int world_size);
  void judge_observations(const Plan& plan, sim::Outcome& outcome);
  void count(std::uint64_t number, const sim::Outcome& outcome);
  void tell_extent(const sim::Outcome& outcome);
  [[nodiscard]] Space space_of(Plan plan, std::vector<sim::PointVisits> points) const;
  void survey_branches(int world_size);
  std::vector<Plan> plans_behind(const Plan& gate);
  void prepare(const Block& block);
  void tell(const sim::Outcome& outcome);

  const Target* target_;
  Journal* journal_;
  Listener* listener_;
  sim::Simulator simulator_;
  PlainRuns plain_runs_;
  std::map<int, Space> known_points_;  // By rank count: the plain run's and its branches'.
  std::unordered_map<const sim::PointInfo*, std::size_t> point_numbers_;
  std::set<std::string> told_notes_;
  std::set<std::string_view> told_rules_;
  std::set<std::string> told_cuts_;
  std::set<std::pair<std::string, bool>> told_lines_;  // With whether it ran.
  std::set<Identity> told_findings_;
  std::map<std::string, std::uint64_t> told_errors_;  // By identity: the earliest run.
  std::set<Identity> seen_findings_;
  std::set<std::string> seen_errors_;
  bool trusts_snapshots_ = true;

  Block prepared_for_;
  std::vector<Space> spaces_;
  PlanOrder planned_;
  std::deque<Plan> ended_early_;  // The first such plan of each point, until it has been run whole.
  std::set<std::string> points_ended_early_;
};

}  // namespace hangfuzz::fuzz
