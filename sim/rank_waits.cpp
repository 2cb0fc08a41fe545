// How a simulated host waits: for its streams, for their values, and for time to pass.
#include <algorithm>

#include "hangfuzz/sim/engine.hpp"

namespace hangfuzz::sim {

using detail::Ticket;

constexpr Point still_running{
    .name = "call.still_running",
    .kind = "slow",
    .story = "rank {rank}'s call has not completed yet when it is polled (poll {occurrence})"};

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
  // Under Gloo, work on a stream is done at once.
  has_own_streams_ = placement_.backend == Backend::nccl;
}

Ticket SimulatedRank::record_event(int device) { return engine_->streams.end_of(gpu(device).current_stream); }

void SimulatedRank::order_behind(int stream, Ticket ticket) {
  engine_->streams.push_wait(stream, ticket);
  if (!accesses_.empty()) accesses_.order(engine_->streams.end_of(stream), ticket);
}

void SimulatedRank::stream_wait(int device, Ticket ticket) {
  // All later work on the device is behind its only stream.
  if (!has_own_streams_) accesses_.close(ticket);
  order_behind(gpu(device).current_stream, ticket);
  if (launching_.has_one_queue) engine_->streams.push_wait(launches_of(gpu(device)), ticket);
  engine_->matcher.advance();
}

void SimulatedRank::suspend_at(const Place& place, HostState state, std::optional<double> patience) {
  engine_->check_thread(placement_.rank, place.site != nullptr ? *place.site : exit_site_);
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
  if (!accesses_.empty() && !settling_) accesses_.close(place.ticket);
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
  if (patience) engine_->groups.note_own_timeout(*patience);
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
  if (peek(ticket)) {
    just_made_.clear();
    accesses_.close(ticket);
  }
  return count_poll(peek(ticket));
}

std::shared_ptr<detail::Memory> SimulatedRank::allocate(std::size_t bytes, int device, bool shape_only) {
  return allocate_memory(bytes, device, shape_only);
}

void SimulatedRank::read(const Buffer& buffer, std::byte* values, const Site& site) {
  await_current_stream(buffer.memory().device, Op::read, site);
  if (!accesses_.empty()) note_use({&buffer, detail::Access::read, Op::read, &site}, {}, false);
  move_bytes(values, readable(buffer.memory()) + buffer.byte_offset(), buffer.bytes());
}

void SimulatedRank::write(const Buffer& buffer, const std::byte* values, const Site& site) {
  await_current_stream(buffer.memory().device, Op::write, site);
  if (!accesses_.empty()) note_use({&buffer, detail::Access::write, Op::write, &site}, {}, false);
  move_bytes(writable(buffer.memory()) + buffer.byte_offset(), values, buffer.bytes());
}

void SimulatedRank::copy(const Buffer& source, const Buffer& destination, const Site& site) {
  engine_->streams.push_copy(gpu(destination.memory().device).current_stream, source, destination);
  engine_->matcher.advance();
  if (may_race()) note_queued(source, destination, site);
}

void SimulatedRank::blend(const detail::Blend& weights, const Buffer& source, const Buffer& destination,
                          const Site& site) {
  engine_->streams.push_blend(gpu(destination.memory().device).current_stream, weights, source, destination);
  engine_->matcher.advance();
  if (may_race()) note_queued(source, destination, site);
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

}  // namespace hangfuzz::sim
