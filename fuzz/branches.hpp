// Finds by experiment which of a script's tests can go another way, and makes points that turn them.
//
// The logs of a plain run are compared between the ranks, and with those of runs that have other data, clocks
// and free memory. A test whose operand moves is turned on the ranks that hold that operand: on one if it is
// local, on all if it is replicated. A test of a counter is brought forward. Any other is structure.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hangfuzz/fuzz/space.hpp"
#include "hangfuzz/trace/test_log.hpp"

namespace hangfuzz::fuzz {

using RunPlan = std::function<sim::Outcome(const Plan&)>;

struct Surveys {
  int world_size = 0;
  TestLog base{};
  TestLog other_data{};
  TestLog other_host{};     // Clocks, free memory and disk.
  bool is_partial = false;  // One of those two runs went wrong, and so ended early.
};

// Makes the runs that log tests, with the libraries that have been seen to matter.
class TestLogger {
 public:
  // `library_files` must outlive it.
  TestLogger(RunPlan run, std::set<std::string>& library_files)
      : run_(std::move(run)), library_files_(&library_files) {}

  sim::Outcome run(Plan plan, std::vector<Choice> modes) const;
  // The same, and again if the run shows more such libraries.
  sim::Outcome discover(const Plan& plan, const Choice& mode);

 private:
  RunPlan run_;
  std::set<std::string>* library_files_;
};

// What the runs that log tests have shown, at one rank count.
struct BranchSurvey {
  std::vector<sim::PointVisits>
      points{};  // Those that the plain run does not show, the most promising first.
  std::set<std::string> plain_points{};
  std::set<std::string> plain_tests{};
  std::set<std::string> library_files{};
};

class Branches {
 public:
  // `known` must outlive it. `silenced_kinds` keep what they would move from moving.
  Branches(BranchSurvey& known, const std::set<std::string, std::less<>>& silenced_kinds, RunPlan run)
      : known_(&known), silenced_kinds_(&silenced_kinds), logger_(std::move(run), known.library_files) {}

  void survey_plain_run(const Space& plain);
  // Why the tests could not be logged, if so.
  [[nodiscard]] const std::optional<Finding>& failure() const { return failure_; }
  [[nodiscard]] bool is_partial() const { return is_partial_; }
  // Those that only a run of this plan comes to. The steps before `first_step` may not be run.
  Space behind(const Plan& gate, std::uint64_t first_step);

 private:
  std::vector<sim::PointVisits> survey(const Plan& plan, std::uint64_t first_step);

  BranchSurvey* known_;
  const std::set<std::string, std::less<>>* silenced_kinds_;
  TestLogger logger_;
  std::optional<Finding> failure_;
  bool is_partial_ = false;
};

// A turned test is a forced state. An exception or a mismatch of sizes in it may be none of the script's own.
void forgive_forced_errors(sim::Outcome& outcome);

}  // namespace hangfuzz::fuzz
