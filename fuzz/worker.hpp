#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "hangfuzz/fuzz/blocks.hpp"
#include "hangfuzz/fuzz/child.hpp"
#include "hangfuzz/fuzz/journal.hpp"
#include "hangfuzz/fuzz/loop_sandbox.hpp"
#include "hangfuzz/fuzz/settings.hpp"
#include "hangfuzz/fuzz/totals.hpp"

namespace hangfuzz::fuzz {

// How one run went.
struct Report {
  std::optional<Finding> finding{};
  bool endless = false;
  bool killed_worker = false;
  std::uint64_t hash = 0;
  std::vector<AppliedChoice> applied{};
  std::shared_ptr<const Trace> trace{};
  std::optional<HandledError> handled{};  // Set only if the worker died of it.
};

// What a worker that is busy with a block has to say.
struct News {
  std::vector<Report> findings{};
  // Set once it is idle again: where in the block to go on.
  std::optional<std::uint64_t> stopped_at{};
  bool died = false;
};

// An Explorer in a child process, which is started again whenever the loop kills it.
class Worker {
 public:
  // `on_wait` is called now and then while this process waits for a run.
  Worker(const Target& target, Totals& totals, std::function<void()> on_wait = {})
      : target_(&target), totals_(&totals), on_wait_(std::move(on_wait)) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // As Explorer::run. After an interrupt, or past the time limit, the finding is an inconclusive one that
  // says so.
  Report run(const Plan& plan, std::uint64_t number = 0, bool record = false,
             Seconds limit = Seconds::max()) {
    return ask_for_run(plan, number, record, limit, false);
  }
  // The same for a plan that may be older than the script. See Explorer::up_to_date.
  Report replay(const Plan& plan, std::uint64_t number = 0, bool record = false) {
    return ask_for_run(plan, number, record, Seconds::max(), true);
  }

  // Fills Finding::decided, where a script's test sent the ranks different ways.
  void name_deciding_test(Finding& finding);

  // `plain_runs` is another worker's, or empty.
  void start(const Block& block, const std::string& plain_runs = {});
  [[nodiscard]] bool is_started() const { return child_ != nullptr; }
  [[nodiscard]] bool has_tried_all() const { return child_ && journal_->has_tried_all; }
  // As fuzz::pack gives them. Empty until a script's worker has begun a block.
  [[nodiscard]] const std::string& plain_runs() const { return plain_runs_; }
  [[nodiscard]] const std::optional<Block>& block() const { return block_; }
  News poll();
  void stop_after_this_run();
  // Ends the process now. What its finished runs showed is kept.
  void retire();
  static void wait_for_any(std::span<const std::unique_ptr<Worker>> workers);

  // Those that are not in the totals yet.
  [[nodiscard]] Progress recent() const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Reply;

  Report ask_for_run(const Plan& plan, std::uint64_t number, bool record, Seconds limit, bool is_stored);
  void send(const std::string& request);
  std::optional<Reply> receive(std::vector<Report>& findings);
  std::optional<Report> check_health(const Plan* plan);
  bool has_stalled();
  void harvest();

  const Target* target_;
  Totals* totals_;
  std::function<void()> on_wait_;
  std::unique_ptr<Journal, Journal::Unmap> journal_;
  LoopSandbox sandbox_{*target_};
  std::unique_ptr<Child> child_;
  std::vector<std::string> point_names_;
  std::string plain_runs_;
  std::optional<Block> block_;
  std::pair<std::uint64_t, int> last_beat_{};
  double cpu_at_last_beat_ = 0;
  Clock::time_point time_of_last_beat_;
};

}  // namespace hangfuzz::fuzz
