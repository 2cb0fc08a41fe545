// Ends a varied run of a script once it does again what the plain run did.
//
// A run has rejoined when, for two steps after its last choice, each rank has made the same calls, taken the
// same `if` and `except` blocks, and holds the same counters, replicas and files. Runs that vary a lasting
// kind, or `time` in a job that reads the clock, never end early, so a long job gets fewer of them.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "hangfuzz/sim/simulator.hpp"

namespace hangfuzz::fuzz {

// What a plain run did in the steps that all its ranks made.
struct Course {
  struct OfRank {
    std::uint64_t kind = 0;  // Its calls and branches.
    std::uint64_t calls = 0;
    std::uint64_t counters = 0;
    std::uint64_t files = 0;
  };
  struct Step {
    std::vector<OfRank> ranks{};
    bool replicas_agree = false;
  };

  std::vector<Step> steps{};
  // Whole numbers that are no counters: they differ by rank, and follow the data or never move.
  std::set<std::uint64_t> ignored{};
};

class CourseRecorder final : public sim::StepListener {
 public:
  void begin(int world_size) override;
  bool may_end(int rank, detail::StepEnd step) override;
  [[nodiscard]] Course finish() const;

 private:
  [[nodiscard]] std::set<std::uint64_t> ignored(std::size_t steps) const;

  std::vector<std::vector<detail::StepEnd>> by_rank_;
};

class Rejoining final : public sim::StepListener {
 public:
  // No run ends before it has made the step after `last_step`, and `choices` of its choices.
  Rejoining(const Course& plain, std::uint64_t last_step, std::size_t choices)
      : plain_(&plain), last_step_(last_step), choices_(choices) {}

  void begin(int world_size) override;
  bool may_end(int rank, detail::StepEnd step) override;
  // A digest of the steps whose calls or branches were not the plain run's. 0 if there were none.
  [[nodiscard]] std::uint64_t detour() const { return state_.detour; }

 private:
  struct Rank {
    std::map<std::uint64_t, std::int64_t> counters{};
    std::vector<Course::OfRank> steps{};
    std::vector<std::uint64_t> replicas{};
  };
  struct State {
    std::vector<Rank> ranks{};
    std::size_t judged = 0;  // Steps.
    std::size_t applied = 0;
    std::size_t unsettled = 0;        // The steps up to the latest choice.
    int alike = 0;                    // The latest steps, in a row.
    std::set<std::uint64_t> kinds{};  // Of those.
    std::uint64_t detour = 0;
  };

  void judge(std::size_t step);
  [[nodiscard]] bool nothing_new_is_near() const;

  const Course* plain_;
  std::uint64_t last_step_;
  std::size_t choices_;
  State state_;
};

}  // namespace hangfuzz::fuzz
