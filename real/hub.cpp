#include "hangfuzz/real/hub.hpp"

#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "hangfuzz/real/signals.hpp"
#include "hangfuzz/real/verdict.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/json.hpp"

namespace hangfuzz::real {
namespace {

using Seat = Switchboard::Seat;

constexpr double answer_patience = 5;

bool has_trouble(const Seat& seat, Trouble trouble) { return seat.report && seat.report->trouble == trouble; }
bool was_signalled(const Seat& seat) { return seat.report && seat.report->signal != 0; }
bool is_alarming(const Seat& seat) { return seat.lost() || (seat.report && seat.report->raises_alarm()); }

class Hub {
 public:
  Hub(Switchboard& board, const HubSettings& settings) : board_(&board), settings_(&settings) {}

  Ending watch() {
    const auto seated = [](const Seat& seat) { return seat.link.has_value(); };
    board_->serve(seconds_from_now(settings_->start_patience), [&] { return all(seated) || alarmed(); });
    if (all(seated)) {
      board_->start();
      watch_running();
    } else if (!alarmed()) {
      return {.result = never_started()};
    }
    if (const int signal = interruption(); signal != 0) return interrupted(signal);

    Result result = judge(reports(), settings_->job);
    if (!result.findings.empty())
      result.findings.front().notes.push_back(save(*result.findings.front().trace));
    return {.result = std::move(result)};
  }

 private:
  template <class Predicate>
  [[nodiscard]] bool all(Predicate holds) const {
    return std::ranges::all_of(board_->seats(), holds);
  }
  template <class Predicate>
  [[nodiscard]] bool any(Predicate holds) const {
    return std::ranges::any_of(board_->seats(), holds);
  }
  [[nodiscard]] bool alarmed() const { return SignalTrap::request() != 0 || any(is_alarming); }
  [[nodiscard]] bool over() const { return alarmed() || all(&Seat::finished); }

  bool finds_disagreement() {
    board_->gather(answer_patience);
    return !over() && shows_disagreement(reports());
  }

  // Once a rank has finished or has waited long, it looks now and then for a certain hang.
  void watch_running() {
    board_->serve(Clock::time_point::max(),
                  [&] { return over() || any(&Seat::finished) || board_->take_long_wait(); });
    bool disagreement = false;
    for (double pause = 0.1;
         !disagreement && !board_->serve(seconds_from_now(pause), [&] { return over(); });) {
      // Twice, since a record that wraps between two ranks' answers can look like one.
      disagreement = finds_disagreement() && finds_disagreement();
      pause = std::min(pause * 2, 60.0);
    }
    if (!alarmed() && !disagreement) return;

    // What came first tells a rank that was killed from a launcher that then ends the others.
    signal_came_first_ =
        !disagreement && all([](const Seat& seat) { return !is_alarming(seat) || was_signalled(seat); });
    // A launcher signals its ranks one after another.
    if (signal_came_first_) board_->serve(seconds_from_now(0.5), [&] { return all(was_signalled); });
    board_->gather(answer_patience);
    if (!signal_came_first_) let_ranks_arrive();
  }

  // After one rank's failure the others may still be on their way to the calls that disagree with it. A
  // rank that is overdue has waited for them already, and one that is lost makes a launcher end the rest.
  void let_ranks_arrive() {
    const auto in_a_hurry = [](const Seat& seat) {
      return seat.lost() || seat.asked || was_signalled(seat) || has_trouble(seat, Trouble::overdue) ||
             has_trouble(seat, Trouble::bad_input) || has_trouble(seat, Trouble::unsupported);
    };
    const auto deadline = seconds_from_now(3);
    for (std::uint64_t before = 0; !any(in_a_hurry) && Clock::now() < deadline;) {
      std::uint64_t calls = 1;
      for (const Seat& seat : board_->seats()) calls += seat.report ? seat.report->calls : 0;
      const bool moving = any([](const Seat& seat) {
        return seat.report && seat.report->record.state == HostState::running && !seat.report->raises_alarm();
      });
      if (std::exchange(before, calls) == calls && !moving) return;
      board_->serve(seconds_from_now(0.1), [] { return false; });
      board_->gather(answer_patience);
    }
  }

  // The signal that ended the whole job, as opposed to some of its ranks.
  [[nodiscard]] int interruption() const {
    if (SignalTrap::request() != 0) return SignalTrap::request();
    return signal_came_first_ && all(was_signalled) ? board_->seats().front().report->signal : 0;
  }

  [[nodiscard]] std::vector<RankReport> reports() const {
    std::vector<RankReport> reports;
    for (const Seat& seat : board_->seats()) {
      // An earlier report of a rank that no longer answers would blame it for calls that it has since made.
      const bool current =
          seat.report && (seat.report->raises_alarm() || seat.finished() || !(seat.asked || seat.lost()));
      RankReport& report = reports.emplace_back(current ? *seat.report : RankReport{});
      if (report.record.state == HostState::crashed) continue;
      std::string death;
      if (seat.lost()) death = settings_->explain_loss(static_cast<int>(reports.size()) - 1);
      if (signal_came_first_ && interruption() == 0 && was_signalled(seat)) death = report.message;
      if (!death.empty()) mark_crashed(report, death);
    }
    return reports;
  }

  [[nodiscard]] Result never_started() const {
    RankSet missing;
    for (int rank = 0; rank < std::ssize(board_->seats()); ++rank) {
      if (!board_->seats()[rank].link) missing.insert(rank);
    }
    Result result{.command = "real", .job = settings_->job};
    result.findings.push_back({.kind = Verdict::timeout,
                               .backend = settings_->job.backend,
                               .world_size = static_cast<int>(board_->seats().size()),
                               .summary = fmt::format("{} did not join the job within {:g} s",
                                                      phrase(missing), settings_->start_patience),
                               .cause = {{.ranks = missing}}});
    return result;
  }

  [[nodiscard]] Ending interrupted(int signal) const {
    return {
        .result = {.notes = {fmt::format("stopped by {}; {}", signal_name(signal), save(merge(reports())))}},
        .signal = signal};
  }

  // Returns a note on where the records are.
  [[nodiscard]] std::string save(const Trace& trace) const {
    const auto path = settings_->records /
                      fmt::format("{:%Y%m%d-%H%M%S}-{}.json", fmt::gmtime(std::time(nullptr)), getpid());
    try {
      write_file(path, to_record(trace));
      return fmt::format("the ranks' records are in {}, which `hangfuzz diagnose` reads", path.string());
    } catch (const BadInput& error) {
      return fmt::format("the ranks' records were not saved: {}", error.what());
    }
  }

  Switchboard* board_;
  const HubSettings* settings_;
  bool signal_came_first_ = false;
};

}  // namespace

Ending watch_job(Switchboard& board, const HubSettings& settings) { return Hub{board, settings}.watch(); }

}  // namespace hangfuzz::real
