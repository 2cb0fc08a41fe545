// How a simulated rank begins and ends, and what it tells the run.
#include <algorithm>
#include <bit>

#include "hangfuzz/sim/engine.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::sim {

void SimulatedRank::reset(const detail::Placement& placement) {
  placement_ = placement;
  state_ = HostState::running;
  settling_ = handled_a_fault_ = has_own_streams_ = false;
  accesses_.clear();
  place_ = {};
  calls_ = calls_this_turn_ = pattern_ = call_sum_ = visits_hash_ = 0;
  next_delay_ = engine_->chooser.next_delay(placement.rank, 0);
  gpus_.clear();
  members_.clear();
  streams_.clear();
  batch_streams_.clear();
  just_made_.clear();
  lanes_.clear();
  user_streams_.clear();
  held_in_ = nullptr;
  launching_ = engine_->launching;
  store_deadline_.reset();
  failed_polls_ = 0;
  calls_at_last_poll_ = pause_offers_ = 0;
  last_race_ = Site::unknown();
  clock_ticks_ = 0;
  exit_site_ = Site::unknown();
  exit_detail_.clear();
  error_.clear();
  leaving_.reset();
  step_starts_.clear();
  steps_ = call_sum_at_step_ = 0;
  add_member(engine_->groups.world());
}

void SimulatedRank::run() noexcept {
  try {
    detail::run_rank(engine_->loop, *this, engine_->parameters);
    state_ = HostState::finished;
  } catch (const RunIsOver&) {
    return;
  } catch (const detail::StartAgain& request) {
    if (!engine_->scheduler.halted()) engine_->start_again = request;
    engine_->scheduler.halt_after_this_rank();
  } catch (const BadInput&) {
    if (!engine_->scheduler.halted()) engine_->bad_input = std::current_exception();
    engine_->scheduler.halt_after_this_rank();
  } catch (const Unsupported& error) {
    engine_->give_up(error.what(), placement_.rank, error.site);
    engine_->scheduler.halt_after_this_rank();
  } catch (const RankError& error) {
    crash(error.what(), error.site, error.about);
  } catch (const std::bad_alloc&) {
    engine_->give_up("the simulator ran out of memory; make large buffers shape-only", placement_.rank,
                     Site::unknown());
    engine_->scheduler.halt_after_this_rank();
  } catch (const std::exception& error) {
    crash(error.what(), Site::unknown(), RankError::About::other);
  } catch (...) {
    crash("it threw something that is not a std::exception", Site::unknown(), RankError::About::other);
  }
  place_ = {};
}

void SimulatedRank::crash(std::string error, const Site& site, RankError::About about) {
  state_ = HostState::crashed;
  error_ = std::move(error);
  if (site.known()) exit_site_ = site;
  const bool has_reason = engine_->chooser.applied_a_fault() || engine_->restarts.may_be_refusing();
  // Once a rank has ended so, the launcher ends the job, and a wait for that rank that fails is no news.
  handled_a_fault_ = about == RankError::About::expected ||
                     (about == RankError::About::other ? has_reason : engine_->a_rank_handled_a_fault);
  engine_->a_rank_handled_a_fault |= handled_a_fault_;
}

void SimulatedRank::set_exit(const Site& site, std::string detail) {
  exit_site_ = site;
  exit_detail_ = std::move(detail);
}

std::span<const Choice> SimulatedRank::planned() const { return engine_->chooser.planned(); }

void SimulatedRank::cut(std::string what, const Site& site) {
  ++engine_->cut_ranks;
  if (!what.empty()) report(detail::LeftOut{std::move(what)});
  suspend_at({.site = &site}, HostState::running, {});
}

void SimulatedRank::cut_unless_awaited(std::string what, const Site& site) {
  engine_->may_go_on.push_back(placement_.rank);
  cut(std::move(what), site);
}

void SimulatedRank::end_step(detail::StepEnd step) {
  engine_->chooser.end_step(placement_.rank, ++steps_, calls_);
  step.calls_digest = call_sum_ - std::exchange(call_sum_at_step_, call_sum_);
  step.calls = calls_;
  step.choices = engine_->chooser.applied();
  StepListener* listener = engine_->options.steps;
  if (listener == nullptr || !listener->may_end(placement_.rank, std::move(step))) return;
  const auto is_sound = [](const auto& rank) { return rank->state() != HostState::crashed; };
  if (engine_->matcher.saw_disagreement() || engine_->groups.names_collide() || engine_->cut_ranks != 0 ||
      engine_->given_up || !std::ranges::all_of(engine_->ranks(), is_sound))
    return;
  engine_->has_rejoined = true;
  engine_->scheduler.halt();
}

std::optional<std::uint64_t> SimulatedRank::unvaried_steps() const { return engine_->options.unvaried_steps; }

bool SimulatedRank::is_varied() const { return engine_->chooser.applied() != 0; }

void SimulatedRank::leave_because_of(std::string error, const Site& site, std::string detail) {
  leaving_ = Leaving{std::move(error), site, std::move(detail), calls_};
}

void SimulatedRank::count_leaving_as_error() {
  if (!leaving_ || leaving_->calls != calls_ || !engine_->chooser.applied_a_fault()) return;
  const bool is_tearing_down = state_ == HostState::blocked && place_.op == Op::synchronize;
  if (!is_tearing_down && state_ != HostState::exiting && state_ != HostState::finished) return;
  place_ = {};
  exit_detail_ = leaving_->detail;
  crash(leaving_->error, leaving_->site, RankError::About::other);
}

RankRecord SimulatedRank::record() const {
  RankRecord record{
      .events = engine_->window.events_of(placement_.rank, calls_), .state = state_, .error = error_};
  record.place = {.op = place_.op, .site = place_.site != nullptr ? *place_.site : exit_site_};
  if (place_.call != nullptr) record.place = *place_.call;
  if (const Operation* holder = engine_->streams.holding_call(place_.ticket.queue))
    record.awaits = holder->index;
  if (held_in_ != nullptr) record.awaits = held_in_->index;
  return record;
}

void SimulatedRank::report_replica(detail::Replica replica) {
  Engine::Replicas& replicas = engine_->replicas[{replica.group, std::move(replica.name)}];
  replicas.declared = replica.declared;
  replicas.digests.push_back(
      {placement_.rank, replica.digest, replica.site, replica.history, replica.last_calls});
}

Value SimulatedRank::vary(const Point& point, const Offer& offer, const Site& site) {
  engine_->count_step(placement_.rank, site);
  const Value value = engine_->chooser.visit(point, placement_.rank, offer, site, call_sum_);
  if (value != offer.real && engine_->chooser.applied_a_fault())
    engine_->options.heartbeat->fault_applied = true;
  visits_hash_ = mix(visits_hash_ + site.line, std::bit_cast<std::uint64_t>(as_number(value)));
  return value;
}

}  // namespace hangfuzz::sim
