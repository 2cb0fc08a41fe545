#include "hangfuzz/script/restart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "hangfuzz/sandbox/history.hpp"
#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::script {
namespace {

constexpr std::string_view restart_assumption = "the job may be started again with the same command";
constexpr double seconds_in_queue = 60;
constexpr int longest_save = 3600;  // Seconds.

}  // namespace

void Restarts::read_report(Message& request) {
  latest_clock_ = std::max(latest_clock_, request.number<double>());
  while (!request.at_end()) sought_.emplace(request.text());
}

// Other threads and processes, such as a tracker's, write at no fixed step.
void Restarts::note_written(int rank, std::set<std::string> paths) {
  if (training_.contains(rank)) written_.merge(paths);
}

bool Restarts::has_new_checkpoint() {
  return std::ranges::any_of(std::exchange(written_, {}),
                             [&](const auto& path) { return sandbox::may_read_back(sought_, path); });
}

bool Restarts::before_step(Rank& rank, const Site& site, Message& request) {
  const auto step = request.number<std::uint64_t>();
  saves_in_background_ |= request.flag();
  read_report(request);
  training_.insert(rank.id());
  // The first rank to come decides for all, so that they count the point's visits alike.
  if (step > furthest_step_) {
    furthest_step_ = step;
    if (!sought_.empty() && has_new_checkpoint() && !saves_in_background_) steps_after_saves_.insert(step);
  }
  if (!steps_after_saves_.contains(step))
    return !sought_.empty() || std::ssize(training_) < rank.world_size();
  const std::string story = fmt::format(
      "the job is killed before backward pass {}, and started again on the files that it wrote", step);
  const Point killed{"job.killed", "restart", Scope::shared, story, restart_assumption};
  if (rank.vary(killed, false, site)) kill_job(rank, site);
  return true;
}

bool Restarts::is_killed_saving(Rank& rank, const Site& site, const std::string& path) {
  constexpr Point killed{
      "job.killed_saving", "restart", Scope::local,
      "the job is killed while rank {rank} writes this file, at its write {occurrence}, and is "
      "started again on the files that it wrote",
      restart_assumption};
  // A checkpoint is often written under another name first, beside its own.
  const auto is_beside = [&](const std::string& sought) {
    const std::string folder = sandbox::parent_of(path);
    return sandbox::parent_of(sought) == folder && !std::filesystem::exists(sought);
  };
  if (!sandbox::may_read_back(sought_, path) && std::ranges::none_of(sought_, is_beside)) return false;
  const bool is_killed = rank.vary(killed, false, site);
  is_saving_ = is_saving_ || is_killed;
  return is_killed;
}

// The others run until they stop here too, or wait for this rank. One that sleeps may still be saving.
void Restarts::kill_job(Rank& rank, const Site& site) {
  ++stopped_;
  rank.driver().simulation()->pause(site);
  for (int waited = 0; stopped_ < rank.world_size() && sleeping_ > 0 && waited < longest_save; ++waited) {
    rank.driver().sleep(1, site);
    rank.driver().simulation()->pause(site);
  }
  restart(false);
}

void Restarts::before_exit(Message& request) { read_report(request); }

void Restarts::after_job(Rank& rank) {
  constexpr Point ended{"job.rerun", "restart", Scope::shared,
                        "the job ends, and is started again on the files that it wrote", restart_assumption};
  const auto matters = [&](const std::string& path) { return sandbox::may_read_back(sought_, path); };
  if (sought_.empty() || std::ranges::none_of(files_.own_files(), matters)) return;
  if (rank.vary(ended, false, Site::unknown())) restart(true);
}

void Restarts::restart(bool had_ended) {
  next_attempt_ = {
      .restarted_at = latest_clock_ + seconds_in_queue, .had_ended = had_ended, .was_saving = is_saving_};
  throw detail::StartAgain{.is_restart = true};
}

bool is_refusal(const sandbox::Supervisor& files, const Attempt& attempt, Message& evidence) {
  if (evidence.at_end()) return false;
  const bool by_own_code = evidence.flag();
  // It would fail at that save after every restart.
  if (const bool has_trained = evidence.flag(); has_trained && attempt.was_saving) return false;
  std::set<std::string> read;
  while (!evidence.at_end()) read.emplace(evidence.text());
  const bool tried_to_resume =
      std::ranges::any_of(files.own_files(), [&](const std::string& path) { return read.contains(path); });
  // A job may read its checkpoint, and say that nothing is left to do.
  return !tried_to_resume || (attempt.had_ended && by_own_code);
}

}  // namespace hangfuzz::script
