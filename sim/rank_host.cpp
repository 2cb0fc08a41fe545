// How a simulated rank lives, waits, keeps time and uses the store.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "hangfuzz/loop/points.hpp"
#include "hangfuzz/sim/engine.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::sim {

using detail::Ticket;

constexpr Point still_running{
    .name = "call.still_running",
    .kind = "slow",
    .story = "rank {rank}'s call has not completed yet when it is polled (poll {occurrence})"};

void SimulatedRank::reset(const detail::Placement& placement) {
  placement_ = placement;
  state_ = HostState::running;
  settling_ = handled_a_fault_ = false;
  place_ = {};
  calls_ = calls_this_turn_ = pattern_ = call_sum_ = visits_hash_ = 0;
  next_delay_ = engine_->chooser.next_delay(placement.rank, 0);
  gpus_.clear();
  window_.clear();
  members_.clear();
  streams_.clear();
  batch_streams_.clear();
  just_made_.clear();
  lanes_.clear();
  user_streams_.clear();
  connecting_ = nullptr;
  store_deadline_.reset();
  failed_polls_ = 0;
  calls_at_last_poll_ = pause_offers_ = 0;
  clock_ticks_ = 0;
  exit_site_ = Site::unknown();
  exit_detail_.clear();
  error_.clear();
  add_member(engine_->groups.world());
}

void SimulatedRank::live() noexcept {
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
  handled_a_fault_ = about == RankError::About::expected ||
                     (about == RankError::About::other && engine_->chooser.applied_a_fault());
}

void SimulatedRank::set_exit(const Site& site, std::string detail) {
  exit_site_ = site;
  exit_detail_ = std::move(detail);
}

void SimulatedRank::note(std::string text) {
  if (std::ranges::find(engine_->notes, text) == engine_->notes.end())
    engine_->notes.push_back(std::move(text));
}

void SimulatedRank::doubt(std::string cause) {
  if (engine_->doubt.empty()) engine_->doubt = std::move(cause);
}

std::span<const Choice> SimulatedRank::planned() const { return engine_->chooser.planned(); }

void SimulatedRank::cut(std::string what, const Site& site) {
  ++engine_->cut_ranks;
  if (!what.empty()) left_out(std::move(what));
  suspend_at({.site = &site}, HostState::running, {});
}

void SimulatedRank::left_out(std::string what) { engine_->left_out.push_back(std::move(what)); }

void SimulatedRank::watch_line(const Site& site, std::string_view holds, bool ran) {
  engine_->lines.push_back({{site, std::string{holds}}, ran});
}

void SimulatedRank::retract(std::string_view point) { engine_->retracted.emplace_back(point); }

void SimulatedRank::report_contribution(const detail::Contribution& contribution) {
  engine_->contributions.push_back(contribution);
}

RankRecord SimulatedRank::record() const {
  RankRecord record{.events = window_, .state = state_, .error = error_};
  std::ranges::sort(record.events, {}, &Event::index);
  record.place = {.op = place_.op, .site = place_.site != nullptr ? *place_.site : exit_site_};
  if (place_.call != nullptr) record.place = *place_.call;
  if (const Operation* holder = engine_->streams.holding_call(place_.ticket.queue))
    record.awaits = holder->index;
  return record;
}

int SimulatedRank::create_stream(int device) {
  return streams_.emplace_back(engine_->streams.create(placement_.rank, device));
}

SimulatedRank::Gpu& SimulatedRank::gpu(int device) {
  for (Gpu& known : gpus_) {
    if (known.device == device) return known;
  }
  return gpus_.emplace_back(Gpu{.device = device, .current_stream = create_stream(device)});
}

void SimulatedRank::select_stream(int device, std::int64_t stream) {
  Gpu& selected = gpu(device);
  user_streams_.try_emplace({device, 0}, selected.current_stream);
  int& queue = user_streams_[{device, stream}];
  if (queue == 0) queue = create_stream(device);
  selected.current_stream = queue;
}

Ticket SimulatedRank::record_event(int device) { return engine_->streams.end_of(gpu(device).current_stream); }

void SimulatedRank::stream_wait(int device, Ticket ticket) {
  engine_->streams.push_wait(gpu(device).current_stream, ticket);
  engine_->matcher.advance();
}

void SimulatedRank::suspend_at(const Place& place, HostState state, std::optional<double> patience) {
  Scheduler& scheduler = engine_->scheduler;
  place_ = place;
  state_ = state;
  just_made_.clear();
  calls_this_turn_ = 0;
  if (patience) {
    scheduler.suspend_until(scheduler.now() + *patience);
  } else {
    scheduler.suspend();
  }
  place_ = {};
  state_ = HostState::running;
}

// Returns whether the place's ticket was reached.
bool SimulatedRank::await(const Place& place, std::optional<double> patience) {
  Streams& streams = engine_->streams;
  just_made_.clear();
  if (streams.reached(place.ticket)) return true;
  streams.wake_host_at(place.ticket);
  suspend_at(place, place.op == Op::exit ? HostState::exiting : HostState::blocked, patience);
  streams.forget_host(place.ticket);
  return streams.reached(place.ticket);
}

void SimulatedRank::await_current_stream(int device, Op op, const Site& site) {
  if (device != host_device) await({.op = op, .site = &site, .ticket = record_event(device)});
}

void SimulatedRank::wait(Ticket ticket, const Site& site) {
  const int device = engine_->streams.device(ticket.queue);
  if (device == host_device) {
    await({.op = Op::wait, .site = &site, .ticket = ticket});
  } else {
    stream_wait(device, ticket);
  }
}

void SimulatedRank::synchronize(Ticket ticket, const Site& site) {
  await({.op = Op::wait, .site = &site, .ticket = ticket});
}

void SimulatedRank::synchronize_device(int device, const Site& site) {
  if (device == host_device) return;
  for (const int stream : streams_) {
    if (engine_->streams.device(stream) != device) continue;
    await({.op = Op::synchronize, .site = &site, .ticket = engine_->streams.end_of(stream)});
  }
}

void SimulatedRank::drain() {
  for (const int stream : streams_) await({.op = Op::exit, .ticket = engine_->streams.end_of(stream)});
}

bool SimulatedRank::block(Ticket ticket, Op op, std::optional<double> patience, const Site& site) {
  return await({.op = op, .site = &site, .ticket = ticket}, patience);
}

bool SimulatedRank::settle(Ticket ticket, const Site& site) {
  settling_ = true;
  const bool settled = await({.op = Op::wait, .site = &site, .ticket = ticket});
  settling_ = false;
  return settled;
}

bool SimulatedRank::peek(Ticket ticket) const { return engine_->streams.reached(ticket); }

bool SimulatedRank::is_polling() const {
  constexpr int failures_of_a_loop = 8;
  return failed_polls_ >= failures_of_a_loop && calls_at_last_poll_ == calls_;
}

// A host that polls in a loop must let the others run, and time pass.
void SimulatedRank::pace_polling(const Site& site) {
  constexpr double seconds_per_poll = 1e-3;
  if (is_polling()) sleep(seconds_per_poll, site);
}

bool SimulatedRank::count_poll(bool succeeded) {
  if (std::exchange(calls_at_last_poll_, calls_) != calls_ || succeeded) failed_polls_ = 0;
  if (!succeeded && !is_polling()) ++failed_polls_;
  return succeeded;
}

bool SimulatedRank::reached(Ticket ticket, const Site& site) {
  engine_->time_observed = true;
  pace_polling(site);
  // Calls take no time here, but on hardware one that was only just made may still be running.
  const auto same = [&](Ticket made) {
    return made.queue == ticket.queue && made.position == ticket.position;
  };
  const bool may_lag = std::erase_if(just_made_, same) != 0 && peek(ticket);
  if (may_lag && std::get<bool>(vary(still_running, {false, false, true}, site))) return count_poll(false);
  if (peek(ticket)) just_made_.clear();
  return count_poll(peek(ticket));
}

void SimulatedRank::race(const Site& site) {
  // Holding back one more look at what is not there yet would change nothing, and there are thousands.
  if (is_polling() && same_line(site, last_race_)) return;
  last_race_ = site;
  Races& races = engine_->races;
  const double deadline =
      engine_->scheduler.now() + detail::longest_delay(engine_->groups.shortest_timeout());
  for (;;) {
    if (engine_->options.list_races) engine_->race_offers.push_back({placement_.rank, pause_offers_++});
    if (!std::get<bool>(vary(detail::points::pause, {false, false, true}, site))) break;
    const std::uint64_t accesses = races.accesses();
    races.hold(placement_.rank, deadline);
    suspend_at({.site = &site}, HostState::running, {});
    if (races.accesses() == accesses) {
      engine_->futile_pause = true;
      break;
    }
  }
  races.count_access();
}

std::shared_ptr<detail::Memory> SimulatedRank::allocate(std::size_t bytes, int device, bool shape_only) {
  return allocate_memory(bytes, device, shape_only);
}

void SimulatedRank::read(const Buffer& buffer, std::byte* values, const Site& site) {
  await_current_stream(buffer.memory().device, Op::read, site);
  move_bytes(values, readable(buffer.memory()) + buffer.byte_offset(), buffer.bytes());
}

void SimulatedRank::write(const Buffer& buffer, const std::byte* values, const Site& site) {
  await_current_stream(buffer.memory().device, Op::write, site);
  move_bytes(writable(buffer.memory()) + buffer.byte_offset(), values, buffer.bytes());
}

void SimulatedRank::copy(const Buffer& source, const Buffer& destination) {
  engine_->streams.push_copy(gpu(destination.memory().device).current_stream, source, destination);
  engine_->matcher.advance();
}

void SimulatedRank::blend(const detail::Blend& weights, const Buffer& source, const Buffer& destination,
                          const Site& /*site*/) {
  engine_->streams.push_blend(gpu(destination.memory().device).current_stream, weights, source, destination);
  engine_->matcher.advance();
}

double SimulatedRank::now() {
  // A real clock moves between two readings, and a loop may wait for that.
  constexpr double seconds_per_reading = 1e-6;
  engine_->count_step(placement_.rank, Site::unknown());
  engine_->time_observed = true;
  clock_ticks_ += seconds_per_reading;
  return engine_->scheduler.now() + clock_ticks_;
}

void SimulatedRank::sleep(double seconds, const Site& site) {
  engine_->count_step(placement_.rank, site);
  suspend_at({.site = &site}, HostState::running, seconds);
}

Value SimulatedRank::vary(const Point& point, const Offer& offer, const Site& site) {
  engine_->count_step(placement_.rank, site);
  const Value value = engine_->chooser.visit(point, placement_.rank, offer, site, call_sum_);
  if (value != offer.real) engine_->options.heartbeat->fault_applied = engine_->chooser.applied_a_fault();
  visits_hash_ = mix(visits_hash_ + site.line, std::bit_cast<std::uint64_t>(as_number(value)));
  return value;
}

void SimulatedRank::store_set(std::string_view key, std::string_view value) {
  engine_->store.insert_or_assign(std::string{key}, value);
  const auto [first, last] = engine_->store_waiters.equal_range(key);
  for (auto waiter = first; waiter != last; ++waiter) engine_->scheduler.wake(waiter->second);
}

std::optional<std::string> SimulatedRank::store_get(std::string_view key, const Site& site) {
  pace_polling(site);
  const auto found = engine_->store.find(key);
  if (count_poll(found != engine_->store.end())) return found->second;
  return std::nullopt;
}

std::int64_t SimulatedRank::store_add(std::string_view key, std::int64_t amount) {
  // Adding 0 is how a counter is polled.
  if (amount == 0) pace_polling(Site::unknown());
  count_poll(amount != 0);
  std::int64_t sum = 0;
  if (const auto found = engine_->store.find(key); found != engine_->store.end()) {
    const std::string& text = found->second;
    if (std::from_chars(text.data(), text.data() + text.size(), sum).ec != std::errc{}) {
      throw RankError{fmt::format("the store's key '{}' does not hold a number", key), Site::unknown()};
    }
  }
  sum = static_cast<std::int64_t>(static_cast<std::uint64_t>(sum) + static_cast<std::uint64_t>(amount));
  store_set(key, std::to_string(sum));
  return sum;
}

bool SimulatedRank::await_key(std::string_view key, std::optional<double> patience, const Site& site) {
  if (engine_->store.contains(key)) return true;
  engine_->count_step(placement_.rank, site);
  const auto entry = engine_->store_waiters.emplace(key, placement_.rank);
  suspend_at({.op = Op::store_wait, .site = &site}, HostState::blocked, patience);
  engine_->store_waiters.erase(entry);
  return engine_->store.contains(key);
}

void SimulatedRank::store_wait(std::string_view key, const Site& site) {
  store_deadline_ = engine_->scheduler.now() + detail::default_timeout(placement_.backend);
  // The key may be erased again before this rank gets to look.
  while (!await_key(key, {}, site) && !engine_->scheduler.halted()) {
  }
  store_deadline_.reset();
}

bool SimulatedRank::store_wait_for(std::string_view key, double patience, const Site& site) {
  return await_key(key, patience, site);
}

bool SimulatedRank::store_erase(std::string_view key) { return engine_->store.erase(std::string{key}) != 0; }

std::vector<std::string> SimulatedRank::store_keys() const {
  std::vector<std::string> keys;
  keys.reserve(engine_->store.size());
  for (const auto& entry : engine_->store) keys.push_back(entry.first);
  return keys;
}

void SimulatedRank::report_replica(detail::Replica replica) {
  Engine::Replicas& replicas = engine_->replicas[{replica.group, std::move(replica.name)}];
  replicas.declared = replica.declared;
  replicas.digests.push_back({placement_.rank, replica.digest, replica.site});
}

}  // namespace hangfuzz::sim
