#include "hangfuzz/sim/restarts.hpp"

#include <algorithm>

#include "hangfuzz/sim/engine.hpp"

namespace hangfuzz::sim {
namespace {

constexpr std::string_view restart_assumption = "the job may be started again with the same command";
constexpr Point job_killed{
    .name = "job.killed",
    .kind = "restart",
    .scope = Scope::shared,
    .story = "the job is killed after its save {occurrence}, and started again on the files that it wrote",
    .assumption = restart_assumption};
constexpr Point job_rerun{.name = "job.rerun",
                          .kind = "restart",
                          .scope = Scope::shared,
                          .story = "the job ends, and is started again on the files that it wrote",
                          .assumption = restart_assumption};

}  // namespace

void Restarts::begin_run() {
  life_ = Life::first;
  seen_ = {};
  offered_checkpoints_ = 0;
}

bool Restarts::offer(Life next, const Site& site) {
  const Point& point = next == Life::after_kill ? job_killed : job_rerun;
  if (!std::get<bool>(engine_->chooser.visit(point, 0, {false, false, true}, site, 0))) return false;
  life_ = next;
  engine_->start_again = detail::StartAgain{.is_restart = true};
  // A job may refuse by exit() too, and then only the campaign is left to judge that.
  engine_->options.heartbeat->fault_applied = true;
  return true;
}

void Restarts::offer_to_kill(const Site& site) {
  if (life_ != Life::first || engine_->scheduler.halted()) return;
  const detail::RunFiles::Counts counts = engine_->loop.files->counts();
  if (counts.checkpoints == offered_checkpoints_) return;
  if (std::exchange(seen_, counts).writes != counts.writes) {
    calls_at_write_.clear();
    for (const auto& rank : engine_->ranks()) calls_at_write_.push_back(rank->calls());
  }
  const auto has_gone_on = [&](const auto& rank) {
    return rank->calls() >= calls_at_write_[rank->placement().rank] + quiet_calls;
  };
  if (!std::ranges::all_of(engine_->ranks(), has_gone_on)) return;
  offered_checkpoints_ = counts.checkpoints;
  if (offer(Life::after_kill, site)) engine_->scheduler.halt();
}

void Restarts::offer_to_rerun() {
  if (life_ != Life::first) return;
  seen_ = engine_->loop.files->counts();
  if (seen_.checkpoints != 0 && !engine_->matcher.has_open_meetings() && engine_->all_have_finished())
    offer(Life::after_end, Site::unknown());
}

// One that has read its checkpoint, and has work left, is meant to go on.
bool Restarts::may_be_refusing() const {
  return life_ == Life::after_end ||
         (life_ == Life::after_kill && engine_->loop.files->counts().own_reads == seen_.own_reads);
}

}  // namespace hangfuzz::sim
