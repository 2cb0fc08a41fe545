#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/loop/loop.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::sim {

// What a run is doing, for a supervisor in another process that must explain its death.
struct Heartbeat {
  std::atomic<std::uint64_t> beats{0};
  std::atomic<int> rank{no_rank};  // The rank whose code is running, if any.
  std::atomic<bool> stack_overflow{false};
  std::atomic<bool> fault_applied{false};
  // Set as the process ends, if a thread of the loop's own has made a call or waited.
  std::atomic<bool> other_thread{false};
  std::array<char, 1024> other_thread_file{};
  std::uint32_t other_thread_line = 0;
};

// Follows the training steps of a script's ranks.
class StepListener {
 public:
  virtual ~StepListener() = default;
  // Also if the run starts again from earlier snapshots.
  virtual void begin(int world_size) = 0;
  // Whether the run may end here, as one that has nothing more to show.
  virtual bool may_end(int rank, detail::StepEnd step) = 0;
};

struct RunOptions {
  std::size_t window = 0;       // Completed calls kept per rank. None is needed to tell findings apart.
  bool keep_trace = false;      // Fill Outcome::trace, and Finding::trace.
  bool survey_points = false;   // Fill Outcome::points.
  std::uint64_t max_calls = 0;  // Past this many calls a run never ends. 0: the default.
  Heartbeat* heartbeat = nullptr;
  bool list_races = false;  // Fill Outcome::races.
  StepListener* steps = nullptr;
  std::optional<std::uint64_t> unvaried_steps = 0;  // A script's ranks may start from a snapshot up to here.
};

// One visit to a point, by the first rank that came to it.
struct PointSample {
  std::uint64_t occurrence = 0;
  Offer offer{};
  bool mixed =
      false;  // The ranks' offers differ; `offer` has the first one's real value and the widest range.
  bool boundary = false;  // It is the first or the last, or the call pattern changes next to it.
};

struct PointInfo {
  std::string name{};
  std::string kind{};
  Scope scope = Scope::local;
  Site site = Site::unknown();
};

struct PointVisits : PointInfo {
  RankSet ranks{};                // Those under which choices are keyed. Empty at a shared point.
  std::uint64_t occurrences = 0;  // The most visits by one rank.
  bool unobserved = false;        // It is about timing, and nothing in this run looked at the time.
  bool ends_at_cut = false;       // The run was cut, so the last visit may be in a step that is never made.
  std::vector<PointSample> samples{};  // A bounded selection, by rising occurrence.
  // For each visit, the steps that the earliest rank had ended. Empty if there were none.
  std::vector<std::uint32_t> steps{};
  std::vector<std::uint32_t> latest_steps{};  // The same for the latest rank, if that is known.

  [[nodiscard]] std::uint64_t step_of(std::uint64_t occurrence) const {
    return steps.empty() ? 0 : steps[std::min<std::size_t>(occurrence, steps.size() - 1)];
  }
};

// A value that the ranks reported as they ended, without declaring it replicated.
struct Observation {
  std::string name{};
  std::uint64_t digest = 0;             // Of all ranks' values.
  std::optional<Finding> divergence{};  // Set if the ranks differ in it.
  bool differed_earlier = false;        // At some step.
  std::uint64_t last_calls = 0;         // A digest of the calls of all ranks' last steps.
};

// A visit to points::pause.
struct RaceOffer {
  int rank = 0;
  std::uint64_t occurrence = 0;
};

struct LineReport {
  WatchedLine line{};
  bool ran = false;
};

struct Outcome {
  std::optional<Finding> finding{};  // Its kind may be Verdict::inconclusive.
  // The ranks' distinct errors, if they are no finding: they came after an injected fault and are not about
  // communication.
  std::vector<HandledError> handled{};
  bool endless = false;  // It was given up as one that never ends.
  bool used_snapshots = false;
  bool has_rejoined = false;  // RunOptions::steps ended it.
  std::uint64_t calls = 0;
  std::uint64_t pattern = 0;  // A hash of every rank's calls.
  std::uint64_t hash = 0;     // The same, with the visits to points and their values.
  std::vector<AppliedChoice> applied{};
  std::vector<const PointInfo*> reached{};  // They live as long as the simulator.
  std::vector<PointVisits> points{};
  std::vector<RaceOffer> races{};  // In the order in which they were made.
  bool futile_pause = false;       // A rank was held back, and no other came first.
  std::vector<Observation> observations{};
  std::vector<detail::Contribution> contributions{};
  TestLog tests{};
  std::vector<std::string> notes{};
  std::vector<Warning> warnings{};
  std::vector<std::string_view> rules{};  // The names of the rule sets that applied. They are interned.
  std::vector<std::string> cut{};
  std::vector<LineReport> lines{};
  std::shared_ptr<const Trace> trace{};
};

// Makes a segmentation fault in a rank that has run off its stack say so in the heartbeat before the process
// dies of it.
void report_stack_overflows_to(Heartbeat& heartbeat);

// A window that is long enough to explain a finding, and small enough for that many ranks.
std::size_t recording_window(int world_size);

// Runs a loop on simulated ranks, in this process. A run is a pure function of (loop, job, plan).
// One simulator serves many runs, and keeps its fibers and memory between them.
class Simulator {
 public:
  Simulator(Loop loop, const Job& job);
  Simulator(const Simulator&) = delete;
  Simulator& operator=(const Simulator&) = delete;
  ~Simulator();

  // Throws BadInput for an impossible plan, or if a rank does.
  Outcome run(const Plan& plan, const RunOptions& options = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hangfuzz::sim
