#include "hangfuzz/fuzz/campaign.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/fuzz/bookmark.hpp"
#include "hangfuzz/fuzz/budget.hpp"
#include "hangfuzz/fuzz/case_store.hpp"
#include "hangfuzz/fuzz/findings.hpp"
#include "hangfuzz/fuzz/interrupt.hpp"
#include "hangfuzz/fuzz/process_control.hpp"
#include "hangfuzz/fuzz/refine.hpp"
#include "hangfuzz/fuzz/space.hpp"
#include "hangfuzz/fuzz/uncut_control.hpp"
#include "hangfuzz/fuzz/worker.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::fuzz {
namespace {

// Each takes many seconds to be sure of.
constexpr int max_endless_runs = 3;
constexpr double seconds_between_bookmarks = 2;

bool fails_everywhere(const Finding& crash) {
  return !crash.cause.empty() && std::cmp_equal(crash.cause.front().ranks.size(), crash.world_size);
}

class Campaign {
 public:
  explicit Campaign(const Target& target)
      : target_(target),
        settings_(target.settings),
        budget_(budget_of(target)),
        result_{.command = "fuzz", .job = target.job, .seed = settings_.seed, .shard = settings_.shard},
        store_(settings_.cases, target.job, result_.notes),
        bookmark_(target),
        sizes_(settings_.world_sizes) {
    if (settings_.disabled_kinds.contains("ranks")) sizes_.resize(1);
    if (settings_.shard.count > 1 && budget_.runs != Budget{}.runs)
      result_.shard.campaign_runs = budget_.runs;
    blocks_ = {.shard = settings_.shard,
               .size = budget_.block_size,
               .plain_runs = sizes_.size(),
               .runs = budget_.runs};
    add_worker();
  }

  Result run() && {
    try_saved_cases();
    run_plainly();
    if (settings_.exhaustive) {
      exhaust(*settings_.exhaustive);
    } else if (!searched_sizes_.empty()) {
      if (settings_.resume && !interrupted()) resume();
      if (!interrupted()) search();
    }
    finish_findings();
    if (!interrupted()) bookmark_.remove();
    totals_.write_to(result_);
    describe_coverage();
    return std::move(result_);
  }

 private:
  Worker& first_worker() { return *workers_.front(); }
  [[nodiscard]] double elapsed() const {
    return earlier_seconds_ + Seconds{std::chrono::steady_clock::now() - started_}.count();
  }

  void add_worker() {
    workers_.push_back(std::make_unique<Worker>(target_, totals_, [this] {
      if (settings_.free_memory && searched_sizes_.size() < sizes_.size())
        least_memory_ = std::min(least_memory_, settings_.free_memory());
      show_progress();
    }));
  }

  // Each may come to hold snapshots and more interpreters, and so several times what a plain run took.
  [[nodiscard]] std::int64_t jobs_that_fit() const {
    constexpr std::int64_t growth = 3;
    const std::int64_t taken = first_memory_ - least_memory_;
    if (taken <= 0) return settings_.jobs;
    return std::clamp<std::int64_t>(first_memory_ / (growth * taken), 1, settings_.jobs);
  }

  // A script's workers wait for the first to share its plain runs. One that has tried all rests.
  [[nodiscard]] bool may_start(const Worker& worker) const {
    const Worker& first = *workers_.front();
    if (worker.is_started()) return !worker.has_tried_all();
    const bool first_prepares = target_.loop.external && first.block() && first.plain_runs().empty();
    return !first_prepares && std::ranges::none_of(workers_, &Worker::has_tried_all);
  }

  void show_progress() const {
    if (!settings_.on_progress) return;
    Progress progress{totals_.runs, totals_.calls, findings_.size(), shrinking_};
    for (const auto& worker : workers_) {
      progress.runs += worker->recent().runs;
      progress.calls += worker->recent().calls;
    }
    settings_.on_progress(progress);
  }

  void take(const Report& report) {
    if (!report.finding || interrupted()) return;
    if (report.endless) {
      ++endless_runs_;
      for (const AppliedChoice& applied : report.applied) avoided_points_.insert(applied.choice.point);
    }
    Findings& kept = report.finding->kind == Verdict::inconclusive ? inconclusive_ : findings_;
    if (kept.add(*report.finding) && kept.size() <= Findings::max_reported)
      store_.save_draft(*report.finding);
  }

  void try_saved_cases() {
    for (Case& saved : store_.load()) {
      // A case may have been shrunk to fewer ranks than are asked for.
      std::vector<int> fitting;
      std::ranges::copy_if(sizes_, std::back_inserter(fitting),
                           [&](int size) { return size >= saved.plan.world_size; });
      if (fitting.empty() || saved.plan.choices.empty() || saved.kind == Verdict::inconclusive) continue;
      saved.plan.world_size = std::ranges::min(fitting);
      const Report report = first_worker().replay(saved.plan);
      const auto is_off = [&](const AppliedChoice& applied) {
        // A turn does not say what its test follows. If that is not silenced, the search makes it again.
        const auto& silenced = settings_.silenced_kinds;
        return settings_.disabled_kinds.contains(applied.kind) ||
               (applied.kind == "branch" && (silenced.contains("value") || silenced.contains("time")));
      };
      if (std::ranges::none_of(report.applied, is_off)) take(report);
    }
  }

  // Every shard needs these, and the first counts them.
  void run_plainly() {
    ProcessControl control{target_, result_.notes};
    for (std::uint64_t number = 1; number <= std::min<std::uint64_t>(sizes_.size(), budget_.runs); ++number) {
      if (interrupted() || (number > 1 && elapsed() > budget_.seconds)) break;
      const Plan plan{.world_size = sizes_[number - 1]};
      Report report = first_worker().run(plan, settings_.shard.index == 0 ? number : 0);
      result_.coverage.world_sizes.push_back(plan.world_size);
      plain_hash_ += hash_share(number, report.hash);
      const bool judged =
          !report.killed_worker && !(report.finding && report.finding->kind == Verdict::inconclusive);
      // Processes share nothing that could outlive a run.
      if (judged && number == 1 && !target_.loop.external && first_worker().run(plan).hash != report.hash) {
        take({.finding = not_deterministic(target_, {.world_size = plan.world_size, .first_run = number},
                                           "two plain runs made different calls")});
        return;
      }
      if (auto shared_state = judged ? control.check(plan, report) : std::nullopt) {
        shared_state->first_run = number;
        return take({.finding = std::move(shared_state)});
      }
      if (report.finding) report.finding->first_run = number;
      take(report);
      // A script that fails on every rank, as for want of its data, would only do so again for a minute.
      const bool is_broken = target_.loop.external && !settings_.runs && !settings_.seconds &&
                             report.finding && report.finding->kind == Verdict::crash &&
                             fails_everywhere(*report.finding);
      if (judged && !is_broken) searched_sizes_.push_back(plan.world_size);
      show_progress();
      if (report.endless) return;
    }
  }

  void resume() {
    std::optional<Bookmark> bookmark;
    try {
      bookmark = bookmark_.load();
      if (!bookmark) {
        result_.notes.emplace_back(
            "there was nothing to resume: no search with this target and these options was interrupted");
      }
    } catch (const BadInput& error) {
      // A machine that loses power can leave such a file, and the job that is requeued must still run.
      result_.notes.push_back(fmt::format("the search began again: {}", error.what()));
    }
    if (!bookmark) return;
    if (bookmark->plain_hash != plain_hash_) {
      result_.notes.emplace_back(
          "the target has changed since it was interrupted, so the search began again");
      return;
    }
    // They are run again, since an edit may have mended them.
    for (const auto* findings : {&bookmark->so_far.findings, &bookmark->so_far.inconclusive}) {
      for (const Finding& found : *findings) {
        Report report = first_worker().run(plan_of(found.world_size, found.choices));
        if (report.finding) report.finding->first_run = found.first_run;
        take(report);
      }
    }
    totals_.forget_counts();
    totals_.add(bookmark->so_far);
    earlier_seconds_ = bookmark->seconds;
    blocks_.begun = bookmark->blocks_begun;
    blocks_.unfinished = bookmark->open_blocks;
    older_order_ = bookmark->older_order;
    result_.notes.push_back(fmt::format("the search was resumed after {} runs", totals_.runs));
  }

  // A block that is under way will be run again from its start, so that resuming changes no result.
  void save_bookmark() {
    Bookmark bookmark{.so_far = {.command = "fuzz",
                                 .job = target_.job,
                                 .findings = findings_.distinct(),
                                 .inconclusive = inconclusive_.distinct()},
                      .plain_hash = plain_hash_,
                      .seconds = elapsed(),
                      .blocks_begun = blocks_.begun,
                      .open_blocks = blocks_.unfinished,
                      .older_order = older_order_};
    totals_.write_to(bookmark.so_far);
    for (const auto& worker : workers_) {
      if (const auto& block = worker->block()) bookmark.open_blocks[block->index] = block->begin;
    }
    can_resume_ = bookmark_.save(bookmark);
    bookmarked_at_ = elapsed();
  }

  void search() {
    while (std::ssize(workers_) < jobs_that_fit()) add_worker();
    for (bool busy = true; busy && !interrupted();) {
      const bool stopping = elapsed() > budget_.seconds || endless_runs_ >= max_endless_runs;
      busy = false;
      for (const auto& worker : workers_) {
        std::optional<Block> block = worker->block();
        const News news = worker->poll();
        for (const Report& report : news.findings) take(report);
        if (block && news.stopped_at && *news.stopped_at < block->end)
          blocks_.unfinished[block->index] = *news.stopped_at;
        if (stopping) worker->stop_after_this_run();
        if (!stopping && !worker->block() && may_start(*worker) && (block = blocks_.next())) {
          block->world_sizes = searched_sizes_;
          block->avoided_points = avoided_points_;
          block->older_order = older_order_;
          worker->start(*block, first_worker().plain_runs());
        }
        busy |= worker->block().has_value();
      }
      show_progress();
      if (elapsed() > bookmarked_at_ + seconds_between_bookmarks) save_bookmark();
      if (busy) Worker::wait_for_any(workers_);
    }
    // Shrinking may be interrupted too.
    if (interrupted() || findings_.size() != 0) save_bookmark();
    for (const auto& worker : workers_) {
      if (worker->block()) worker->retire();
    }
    const bool was_stopped =
        elapsed() > budget_.seconds || endless_runs_ >= max_endless_runs || interrupted();
    if (!was_stopped && std::ranges::any_of(workers_, &Worker::has_tried_all)) {
      result_.notes.emplace_back(
          "the search stopped early, since it had tried each fault at each boundary; --runs or --time goes "
          "on with random plans");
    } else if (settings_.shard.index == 0 && totals_.runs < budget_.runs && !settings_.seconds &&
               elapsed() > budget_.seconds) {
      result_.notes.push_back(
          fmt::format("the search stopped once its {:g} s were spent; --runs or --time sets the budget",
                      budget_.seconds));
    }
  }

  // Whether the worker got to the end of the block with every run clean.
  bool see_through(Worker& worker, const Block& block) {
    worker.start(block);
    for (bool clean = true; !interrupted(); Worker::wait_for_any(workers_)) {
      if (elapsed() > budget_.seconds) worker.stop_after_this_run();
      const News news = worker.poll();
      for (const Report& report : news.findings) take(report);
      clean = clean && !news.died && news.findings.empty();
      if (news.stopped_at) return clean && *news.stopped_at == block.end;
      show_progress();
    }
    worker.retire();
    return false;
  }

  void exhaust(int faults) {
    bool complete = searched_sizes_.size() == sizes_.size();

    for (const int size : searched_sizes_) {
      if (!complete) break;
      complete = see_through(
          first_worker(),
          {.first_run = totals_.runs + 1, .end = budget_.runs - totals_.runs + 1, .world_sizes = {size}});
    }
    if (findings_.size() != 0 || inconclusive_.size() != 0 || interrupted()) return;
    const std::string bound = fmt::format("up to {} fault{}", faults, faults == 1 ? "" : "s");
    if (complete) {
      result_.coverage.exhaustive = faults;
      result_.notes.push_back(fmt::format(
          "no finding with {} among these points, at these rank counts ({} runs)", bound, totals_.runs));
    } else {
      unfinished_business_ = fmt::format(
          "the budget ended after {} runs, before all combinations of {} were tried", totals_.runs, bound);
    }
  }

  void finish_findings() {
    const std::vector<Finding> findings = findings_.to_report(result_.notes);
    result_.inconclusive = inconclusive_.to_report(result_.notes);
    UncutControl control{target_, [this] { show_progress(); }};
    shrinking_ = true;
    for (const Finding& found : findings) {
      Finding finding = refine(found, target_, first_worker());
      first_worker().name_deciding_test(finding);
      result_.add(control.check(std::move(finding)));
    }
    for (Finding& finding : result_.findings) store_.save(finding);
    for (Finding& finding : result_.inconclusive) store_.save(finding);
    store_.discard_drafts();
    if (interrupted()) unfinished_business_ = fmt::format("interrupted after {} runs", totals_.runs);
    if (!unfinished_business_.empty()) {
      result_.inconclusive.push_back(
          {.kind = Verdict::inconclusive,
           .backend = target_.job.backend,
           .summary = unfinished_business_,
           .hint = can_resume_ ? "the same command with --resume goes on from here" : ""});
    }
    for (const std::string& point : avoided_points_) {
      result_.notes.push_back(fmt::format("'{}' was not varied again after the run that never ended", point));
    }
  }

  void describe_coverage() {
    if (totals_.runs == 0 && settings_.shard.index != 0) {
      result_.notes.push_back(fmt::format(
          "this shard had nothing to run: shards take whole blocks of {} runs, and the budget has too few",
          budget_.block_size));
    }
    describe_kinds(result_.coverage, settings_.disabled_kinds);
    if (totals_.runs == 0) result_.coverage.unreached_kinds.clear();
  }

  const Target& target_;
  const Settings& settings_;
  Budget budget_;
  Result result_;
  CaseStore store_;
  BookmarkFile bookmark_;
  std::vector<int> sizes_;
  std::vector<int> searched_sizes_;  // Those whose plain run could be judged.
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();

  std::int64_t first_memory_ = settings_.free_memory ? settings_.free_memory() : 0;
  std::int64_t least_memory_ = first_memory_;

  Totals totals_;
  std::vector<std::unique_ptr<Worker>> workers_;
  Blocks blocks_;
  bool older_order_ = false;
  std::uint64_t plain_hash_ = 0;
  double earlier_seconds_ = 0;  // Before it was resumed.
  double bookmarked_at_ = 0;
  bool can_resume_ = false;
  bool shrinking_ = false;
  Findings findings_;
  Findings inconclusive_;
  int endless_runs_ = 0;
  std::string unfinished_business_;  // Why a campaign without a finding is not `ok`.
  std::set<std::string> avoided_points_;
};

}  // namespace

Result run_campaign(const Target& target) { return Campaign{target}.run(); }

}  // namespace hangfuzz::fuzz
