#include "hangfuzz/fuzz/worker.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "hangfuzz/fuzz/branch_points.hpp"
#include "hangfuzz/fuzz/interrupt.hpp"
#include "hangfuzz/fuzz/serve.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/json.hpp"
#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::fuzz {

namespace {

Site site_in(const Json& message) {
  return {intern(message["file"].get<std::string>()), message["line"].get<std::uint32_t>()};
}

Report read_report(const Json& message) {
  Report report{.endless = message.value("endless", false),
                .hash = message.value("hash", std::uint64_t{0}),
                .applied = message.at("applied").get<std::vector<AppliedChoice>>()};
  if (message.contains("trace")) report.trace = std::make_shared<const Trace>(message["trace"].get<Trace>());
  if (message.contains("finding")) {
    report.finding = message["finding"].get<Finding>();
    report.finding->trace = report.trace;
  }
  return report;
}

std::string cause_of_death(int status, const Journal& journal) {
  if (journal.heartbeat.stack_overflow) return "it overflowed its stack";
  if (WIFSIGNALED(status)) return describe_signal(WTERMSIG(status));
  return fmt::format("it ended the process with status {}", WEXITSTATUS(status));
}

// The run was cut off, so all that is known of its choices is the plan.
std::vector<AppliedChoice> as_planned(const Plan& plan) {
  std::vector<AppliedChoice> choices;
  choices.reserve(plan.choices.size());
  for (const Choice& choice : plan.choices) {
    if (choice.point.starts_with("branch.") && !branch::is_turn(choice)) continue;
    choices.push_back({.choice = choice, .story = tell(choice), .real = choice.value});
  }
  return choices;
}

}  // namespace

struct Worker::Reply {
  Json message;
};

Worker::~Worker() {
  if (block_) retire();
}

void Worker::send(const std::string& request) {
  if (!child_) {
    journal_ = Journal::create();
    point_names_.clear();
    sandbox_.open();
    child_ =
        std::make_unique<Child>([this](Channel& channel) { serve(sandbox_.enter(), *journal_, channel); },
                                target_->settings.show_output);
  }
  last_beat_ = {0, no_rank};
  child_->channel().send(request);
}

// Takes in what has come, up to the answer to the request if that has.
std::optional<Worker::Reply> Worker::receive(std::vector<Report>& findings) {
  while (const auto line = child_->channel().receive(false)) {
    Json message = Json::parse(*line);
    if (message.contains("bad_input")) throw BadInput{message["bad_input"].get<std::string>()};
    if (message.contains("too_large")) {
      throw TooLarge{message["too_large"].get<std::string>(), message["cause"].get<std::string>(),
                     message["steps"].get<std::uint64_t>()};
    }
    if (message.contains("point")) {
      const std::string& name = point_names_.emplace_back(message["point"].get<std::string>());
      totals_->points.try_emplace(name,
                                  PointCoverage{name, message["kind"].get<std::string>(), site_in(message)});
    } else if (message.contains("holds")) {
      totals_->watch({site_in(message), message["holds"].get<std::string>()}, message["ran"].get<bool>());
    } else if (message.contains("rules")) {
      totals_->rules.insert(message["rules"].get<std::string>());
    } else if (message.contains("cut")) {
      totals_->cut.insert(message["cut"].get<std::string>());
    } else if (message.contains("note")) {
      totals_->notes.insert(message["note"].get<std::string>());
    } else if (message.contains("warning")) {
      totals_->add_warning(message["warning"].get<Warning>());
    } else if (message.contains("handled")) {
      totals_->add_handled(message["handled"].get<HandledError>());
    } else if (message.contains("plain_point")) {
      totals_->can_vary[message["plain_point"].get<std::string>()] |= message["can_vary"].get<bool>();
    } else if (message.contains("plain_runs")) {
      plain_runs_ = message["plain_runs"].get<std::string>();
    } else if (message.contains("found")) {
      findings.push_back(read_report(message));
    } else {
      harvest();
      return Reply{std::move(message)};
    }
  }
  return std::nullopt;
}

// Call it only while the child is idle or dead.
void Worker::harvest() {
  sandbox_.add_notes(totals_->notes);
  totals_->runs += journal_->runs.exchange(0);
  totals_->calls += journal_->calls.exchange(0);
  totals_->trace_hash += std::exchange(journal_->trace_hash, 0);
  totals_->handled_runs += std::exchange(journal_->handled_errors, 0);
  totals_->rejoined += std::exchange(journal_->rejoined, 0);
  for (std::size_t number = 0; number < point_names_.size(); ++number) {
    const Journal::PointCounts counts = std::exchange(journal_->points.at(number), {});
    PointCoverage& point = totals_->points.at(point_names_[number]);
    point.reached += counts.reached;
    point.varied += counts.varied;
  }
}

bool Worker::has_stalled() {
  const std::pair beat{journal_->heartbeat.beats.load(), journal_->heartbeat.rank.load()};
  if (std::exchange(last_beat_, beat) != beat || beat.second == no_rank || target_->loop.external) {
    cpu_at_last_beat_ = child_->cpu_seconds();
    time_of_last_beat_ = Clock::now();
    return false;
  }
  // CPU time, so that a busy machine is not taken for a spinning rank. The clock catches one that sleeps.
  const double limit = target_->settings.stall_seconds;
  return child_->cpu_seconds() - cpu_at_last_beat_ > limit ||
         Seconds{Clock::now() - time_of_last_beat_}.count() > 6 * limit;
}

// If the child has died or stalled: the report of the run that it was making. It is gone afterwards.
std::optional<Report> Worker::check_health(const Plan* asked) {
  const std::string last_words = child_->last_words();
  const auto status = child_->status();
  if (!status && !has_stalled()) return std::nullopt;
  child_->kill();

  const Plan plan = asked != nullptr ? *asked : journal_->current_plan();
  const int rank = journal_->heartbeat.rank;
  Finding finding{.kind = Verdict::inconclusive,
                  .backend = target_->job.backend,
                  .world_size = plan.world_size,
                  .first_run = journal_->current_run,
                  .choices = as_planned(plan)};
  Site site = Site::unknown();
  if (!status) {
    finding.summary = fmt::format("the run never ends: rank {} has gone {:g} s without making a call", rank,
                                  target_->settings.stall_seconds);
    finding.hint = "if it is only busy, allow it more with --stall-limit SECONDS";
  } else if (const sim::Heartbeat& last = journal_->heartbeat; last.other_thread) {
    site = {intern(last.other_thread_file.data()), last.other_thread_line};
    finding.summary =
        fmt::format("rank {} makes a call from another thread, which cannot be simulated", rank);
    finding.hint = "make the call on the loop's own thread; group.async() lets it overlap with other work";
  } else if (rank == no_rank || target_->loop.external ||
             (WIFSIGNALED(*status) && WTERMSIG(*status) == SIGKILL)) {
    finding.summary = "the simulator's process died: " + cause_of_death(*status, *journal_);
  } else if (*status == 0) {
    finding.summary = fmt::format("rank {} ended the process, which all simulated ranks share", rank);
    finding.hint = "return from the loop instead of calling exit";
  } else if (journal_->heartbeat.fault_applied && (WIFEXITED(*status) || WTERMSIG(*status) == SIGABRT)) {
    // An assertion or an error exit is a loud stop, just as an exception is.
    return Report{.killed_worker = true,
                  .applied = finding.choices,
                  .handled = HandledError{
                      .summary = fmt::format("rank {}: {}", rank, cause_of_death(*status, *journal_)),
                      .traceback = child_->last_words().empty() ? last_words : child_->last_words(),
                      .first_run = finding.first_run,
                      .choices = finding.choices}};
  } else {
    finding.kind = Verdict::crash;
    finding.summary = fmt::format("rank {} crashed: {}", rank, cause_of_death(*status, *journal_));
  }
  if (status) finding.detail = child_->last_words().empty() ? last_words : child_->last_words();
  if (rank != no_rank) {
    finding.cause.push_back(
        {.ranks = RankSet{rank},
         .call = {.op = finding.kind == Verdict::crash ? Op::crash : Op::absent, .site = site}});
  }
  return Report{.finding = finding, .endless = !status, .killed_worker = true, .applied = finding.choices};
}

void Worker::retire() {
  block_.reset();
  if (!child_) return;
  child_->kill();
  std::vector<Report> unread;
  receive(unread);
  harvest();
  child_.reset();
}

Report Worker::ask_for_run(const Plan& plan, std::uint64_t number, bool record, Seconds limit,
                           bool is_stored) {
  const auto started = Clock::now();
  send(to_text({{"world_size", plan.world_size},
                {"choices", plan.choices},
                {"number", number},
                {"record", record},
                {"is_stored", is_stored}},
               -1));
  std::vector<Report> none;
  while (!interrupted() && Seconds{Clock::now() - started} < limit) {
    Child* const child = child_.get();
    Child::wait_for_any({&child, 1});
    if (on_wait_) on_wait_();
    if (const auto reply = receive(none)) return read_report(reply->message);
    if (auto death = check_health(&plan)) {
      retire();
      if (number != 0) {
        ++totals_->runs;
        totals_->trace_hash += hash_share(number, 0);
        if (death->handled) {
          ++totals_->handled_runs;
          totals_->add_handled(*death->handled);
        }
      }
      if (death->finding) death->finding->first_run = number;
      return *std::move(death);
    }
  }
  retire();
  return {.finding = Finding{.kind = Verdict::inconclusive,
                             .world_size = plan.world_size,
                             .summary = interrupted() ? "interrupted" : "it was stopped at its time limit"}};
}

void Worker::name_deciding_test(Finding& finding) {
  const bool ranks_differ = finding.kind != Verdict::crash && finding.kind != Verdict::inconclusive;
  if (!target_->loop.external || !ranks_differ || interrupted()) return;
  const auto deadline = Clock::now() + Seconds{target_->settings.control_seconds};
  send(to_text({{"explain", finding}}, -1));
  std::vector<Report> none;
  try {
    while (!interrupted() && Clock::now() < deadline && !child_->status()) {
      Child* const child = child_.get();
      Child::wait_for_any({&child, 1});
      if (on_wait_) on_wait_();
      if (const auto reply = receive(none)) {
        finding.decided = reply->message.at("explained").get<Finding>().decided;
        return;
      }
    }
    finding.notes.emplace_back("the runs that look for the deciding test were cut short");
  } catch (const BadInput& error) {  // The finding must outlive what befalls a control run.
    finding.notes.push_back(fmt::format("a run that looks for the deciding test failed: {}", error.what()));
  }
  retire();
}

void Worker::start(const Block& block, const std::string& plain_runs) {
  block_ = block;
  Json request{{"block", std::apply([](const auto&... fields) { return Json::array({Json(fields)...}); },
                                    fields_of(block))}};
  if (!child_ && !plain_runs.empty()) request["plain_runs"] = plain_runs;
  send(to_text(request, -1));
}

News Worker::poll() {
  News news;
  if (!block_) return news;
  if (const auto reply = receive(news.findings)) {
    news.stopped_at = reply->message["stopped_at"].get<std::uint64_t>();
  } else if (auto death = check_health(nullptr)) {
    news.died = true;
    const Block block = *block_;
    const Plan plan = journal_->current_plan();
    const std::uint64_t number = journal_->current_run;
    receive(news.findings);
    retire();
    // A death outside the block's own runs would come again at once, so the block is given up.
    const bool in_block = number >= block.first_run + block.begin && number - block.first_run < block.end;
    news.stopped_at = in_block ? number - block.first_run + 1 : block.end;
    if (in_block && !death->endless) {
      // In a fresh process, to tell the loop's own crash from a worker that something else killed.
      const std::string first_time =
          death->handled ? death->handled->summary : death->finding.value_or(Finding{}).summary;
      death = run(plan, number);
      if (!death->killed_worker)
        totals_->notes.insert(
            fmt::format("a worker died ({}), but not when that run was made again", first_time));
    } else if (in_block) {
      ++totals_->runs;
    }
    if (death->finding) news.findings.push_back(*std::move(death));
  }
  if (news.stopped_at) block_.reset();
  return news;
}

void Worker::stop_after_this_run() {
  if (journal_) journal_->stop = true;
}

void Worker::wait_for_any(std::span<const std::unique_ptr<Worker>> workers) {
  std::vector<Child*> busy;
  for (const auto& worker : workers) {
    if (worker->block_) busy.push_back(worker->child_.get());
  }
  Child::wait_for_any(busy);
}

Progress Worker::recent() const {
  return child_ ? Progress{.runs = journal_->runs, .calls = journal_->calls} : Progress{};
}

}  // namespace hangfuzz::fuzz
