#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "hangfuzz/sim/simulator.hpp"

namespace hangfuzz::sim {

// Answers a run's visits to variation points from its plan, and keeps what the search needs to know of them.
class Chooser {
 public:
  void reset(const Plan& plan, bool survey);
  // What is shared, such as the size of a data set, is the same after a restart.
  void repeat_shared_points();
  [[nodiscard]] std::span<const Choice> planned() const { return plan_->choices; }

  // `call_sum` adds up a hash of each call that the rank has made, so a difference stands for those between.
  Value visit(const Point& point, int rank, const Offer& offer, const Site& site, std::uint64_t call_sum);

  // The slow-rank point comes before every call. So that calls pay nothing for it, a rank asks only where its
  // next delay is, and the visits are entered afterwards.
  [[nodiscard]] std::uint64_t next_delay(int rank, std::uint64_t from_call) const;
  double take_delay(int rank, std::uint64_t call, double longest, const Site& site);
  void enter_delays(std::uint64_t max_calls);

  // The rank has ended this many steps, with this many calls.
  void end_step(int rank, std::uint64_t steps, std::uint64_t calls);

  [[nodiscard]] std::size_t applied() const { return applied_.size(); }
  [[nodiscard]] bool applied_a_fault() const;
  // Moves out the applied choices and the survey. No delay is offered above `longest_delay`.
  void report(Outcome& outcome, double longest_delay);

 private:
  struct Tally {
    PointVisits visits;
    bool reached = false;
    bool planned = false;
    std::vector<std::uint64_t> counts;  // By rank.
    // For the survey.
    std::vector<std::uint64_t> call_sums;  // By rank, at its last visit.
    std::vector<std::uint64_t> patterns;   // The distinct runs of calls seen between two visits.
    PointSample latest;
  };

  Tally& tally_for(const Point& point, const Site& site);
  Value apply(const Point& point, int rank, std::uint64_t occurrence, const Offer& offer, const Site& site);
  static void survey(Tally& tally, std::uint64_t occurrence, const Offer& offer, std::uint64_t pattern);

  const Plan* plan_ = nullptr;
  bool survey_ = false;
  std::deque<Tally> tallies_;  // Kept from run to run.
  std::unordered_map<std::string_view, Tally*> by_name_;
  std::vector<Tally*> reached_;
  std::vector<AppliedChoice> applied_;
  std::vector<std::uint32_t> steps_;           // By rank, once one has ended a step.
  std::vector<std::uint64_t> calls_at_steps_;  // The most that a rank had made.
};

}  // namespace hangfuzz::sim
