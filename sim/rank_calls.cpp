// How a simulated rank puts its calls on streams.
#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/loop/points.hpp"
#include "hangfuzz/sim/engine.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::sim {
namespace {

using detail::Ticket;

std::uint64_t hash_of(const Call& call) {
  const auto bits = [](auto field, unsigned shift) { return static_cast<std::uint64_t>(field) << shift; };
  return mix(bits(call.op, 0) ^ bits(call.dtype, 5) ^ bits(call.reduction, 9) ^ bits(call.group, 13) ^
                 bits(call.site.line, 40),
             (bits(call.count, 0) ^ bits(call.peer, 42)) * 0xff51afd7ed558ccdULL);
}

}  // namespace

// All that may let other ranks run before a call happens here, before anything of it is visible to them.
void SimulatedRank::keep_pace(const Call& call) {
  engine_->check_thread(placement_.rank, call.site);
  engine_->count_call(placement_.rank, call.site);
  if (calls_ == next_delay_) [[unlikely]] {
    next_delay_ = engine_->chooser.next_delay(placement_.rank, calls_ + 1);
    const double longest = detail::longest_delay(engine_->groups.shortest_timeout());
    const double delay = engine_->chooser.take_delay(placement_.rank, calls_, longest, call.site);
    if (delay > 0) sleep(delay, call.site);
  }
  // A host that never blocks would pile up calls while the others have not begun.
  constexpr std::uint64_t calls_per_turn = 16;
  if (++calls_this_turn_ > calls_per_turn) [[unlikely]] {
    constexpr std::size_t max_pending = 10'000'000;
    if (engine_->streams.pending_entries() > max_pending) {
      throw Unsupported{fmt::format("more than {} calls are pending at once", max_pending), call.site};
    }
    calls_this_turn_ = 0;
    engine_->scheduler.yield();
  }
}

Operation& SimulatedRank::begin_call(const Call& call, double timeout) {
  Operation& operation = engine_->streams.operations().take();
  operation.rank = placement_.rank;
  operation.index = calls_++;
  operation.time = engine_->scheduler.now();
  operation.timeout = timeout;
  operation.call = call;
  return operation;
}

void SimulatedRank::record_call(const Operation& operation) {
  const std::uint64_t hash = hash_of(operation.call);
  pattern_ = mix(pattern_, hash);
  call_sum_ += hash;
  engine_->window.add(operation);
}

SimulatedRank::Link& SimulatedRank::link_for(Member& member, const Call& call) {
  if (call.communicator >= std::ssize(member.links)) member.links.resize(call.communicator + 1);
  Link& link =
      call.communicator == pair_communicator ? member.pair_links[call.peer] : member.links[call.communicator];
  if (link.communicator == nullptr) link.communicator = &member.shared->communicator(placement_.rank, call);
  return link;
}

// Numbers the call, pairs it, and creates its communicator if it is the first. It is on no stream yet.
Operation& SimulatedRank::issue(const detail::Request& request, bool batched, Link*& link) {
  keep_pace(request.call);
  auto& member = static_cast<Member&>(*request.membership);
  Call call = request.call;
  const bool connects = member.number(call, batched, placement_.local_rank);
  Operation& operation = begin_call(call, request.timeout);
  engine_->groups.note_own_timeout(request.timeout);
  operation.input.assign(request.input);
  operation.output.assign(request.output);
  if (!request.input_splits.empty()) {
    operation.splits.assign(request.input_splits.begin(), request.input_splits.end());
    operation.splits.insert(operation.splits.end(), request.output_splits.begin(),
                            request.output_splits.end());
  }
  record_call(operation);

  link = &link_for(member, call);
  Communicator& communicator = *link->communicator;
  if (is_point_to_point(call.op)) {
    engine_->matcher.pair(communicator.transfers_of(placement_.rank, call), call.op == Op::send ? 0 : 1,
                          operation);
  } else {
    engine_->matcher.pair(communicator.collectives, member.index(), operation);
  }
  if (connects) [[unlikely]]
    connect(*member.shared, communicator, operation);
  return operation;
}

int SimulatedRank::own_stream(Link& link, int device) {
  if (link.stream == 0) link.stream = create_stream(device);
  return link.stream;
}

int SimulatedRank::lane_for(const Operation& operation, int device) {
  int& lane = lanes_[{operation.meeting->series, operation.call.op}];
  if (lane == 0) lane = create_stream(device);
  return lane;
}

// Gloo's batches are independent of each other, so each needs a stream that is idle.
int SimulatedRank::idle_batch_stream() {
  const auto idle =
      std::ranges::find(batch_streams_, 0, [&](int stream) { return engine_->streams.depth(stream); });
  return idle != batch_streams_.end() ? *idle : batch_streams_.emplace_back(create_stream(host_device));
}

int SimulatedRank::launches_of(Gpu& device) {
  if (device.launches == 0) device.launches = create_stream(device.device);
  return device.launches;
}

// What comes next on the stream starts after all earlier launches have, and before all later ones.
void SimulatedRank::start_in_order(Gpu& device, int stream) {
  Streams& streams = engine_->streams;
  streams.push_wait(stream, streams.end_of(launches_of(device)));
  streams.push_wait(device.launches, streams.end_of(stream));
}

Ticket SimulatedRank::launch_on_gpu(Operation& operation, Link& link, detail::Mode mode) {
  Streams& streams = engine_->streams;
  const Call& call = operation.call;
  Gpu& device = gpu(call.device);
  const bool on_current_stream = mode == detail::Mode::blocking && is_collective(call.op);
  const int stream = on_current_stream ? device.current_stream : own_stream(link, call.device);
  if (streams.depth(stream) >= engine_->launch_queue) [[unlikely]] {
    const Ticket room{stream, streams.end_of(stream).position - engine_->launch_queue + 1};
    await({.op = call.op, .site = &call.site, .call = &call, .ticket = room});
  }
  if (!on_current_stream) order_behind(stream, streams.end_of(device.current_stream));
  order_behind(stream, link.last);
  const bool serial = engine_->serial_kernels && is_collective(call.op);
  if (serial) order_behind(stream, device.last_collective);
  if (launching_.starts_in_order) start_in_order(device, stream);
  const Ticket ticket = streams.push(stream, operation);
  link.last = ticket;
  if (serial) device.last_collective = ticket;
  return ticket;
}

Ticket SimulatedRank::launch_on_host(Operation& operation, Link& link) {
  Streams& streams = engine_->streams;
  const Call& call = operation.call;
  const int stream =
      is_point_to_point(call.op) ? lane_for(operation, host_device) : own_stream(link, host_device);
  // Gloo copies a GPU's data to the host first, and so waits for its stream.
  if (call.device != host_device) order_behind(stream, streams.end_of(gpu(call.device).current_stream));
  return streams.push(stream, operation);
}

Ticket SimulatedRank::note_just_made(Ticket ticket) {
  constexpr std::size_t max_kept = 64;
  if (just_made_.size() == max_kept) just_made_.erase(just_made_.begin());
  return just_made_.emplace_back(ticket);
}

Ticket SimulatedRank::submit(const detail::Request& request, detail::Mode mode) {
  Link* link = nullptr;
  Operation& operation = issue(request, false, link);
  const Op op = request.call.op;
  const bool blocking = mode == detail::Mode::blocking;
  const Rules& rules = *link->communicator->collectives.rules;
  if (request.meets_on_host) await_member(operation, Meeting::everyone, Progress::pending);
  if (rules.connects_on_first_use && !link->first_uses.is_connected_for(operation.call))
    connect_on_first_use(*link, *request.membership, operation);
  const bool on_streams = rules.runs_on_streams;
  const Ticket ticket = on_streams ? launch_on_gpu(operation, *link, mode) : launch_on_host(operation, *link);
  const int device = operation.call.device;
  engine_->matcher.advance();
  if (!blocking || may_race()) note_call(request, ticket, !blocking || has_own_streams_);
  if (blocking && on_streams && is_point_to_point(op)) stream_wait(device, ticket);
  // If the call is still pending, so is the operation, and the place can point into it.
  if ((blocking && (!on_streams || op == Op::barrier)) || (on_streams && launching_.holds_host)) {
    await({.op = op, .site = &request.call.site, .call = &operation.call, .ticket = ticket});
  }
  return blocking ? ticket : note_just_made(ticket);
}

Ticket SimulatedRank::submit_batch(std::span<const detail::Request> requests) {
  Streams& streams = engine_->streams;
  Link* link = nullptr;
  std::vector<Operation*> operations;
  operations.reserve(requests.size());
  for (const detail::Request& request : requests) operations.push_back(&issue(request, true, link));
  if (link == nullptr) return {};
  if (link->communicator->collectives.rules->connects_on_first_use) {
    for (const Operation* operation : operations)
      connect_on_first_use(*link, *requests.front().membership, *operation);
  }

  // Each transfer gets a lane of its own, and one stream then waits for all of them.
  const bool on_streams = link->communicator->collectives.rules->runs_on_streams;
  const int device = on_streams ? operations.front()->call.device : host_device;
  const int joined = on_streams ? own_stream(*link, device) : idle_batch_stream();
  if (on_streams) {
    order_behind(joined, streams.end_of(gpu(device).current_stream));
    order_behind(joined, link->last);
    if (launching_.starts_in_order) start_in_order(gpu(device), joined);
  }
  const Ticket start = on_streams ? streams.end_of(joined) : Ticket{};
  std::vector<Ticket> ends;
  ends.reserve(operations.size());
  for (Operation* operation : operations) {
    const int lane = lane_for(*operation, device);
    order_behind(lane, start);
    ends.push_back(streams.push(lane, *operation));
  }
  engine_->matcher.advance();
  for (std::size_t at = 0; at < ends.size(); ++at) note_call(requests[at], ends[at], true);
  for (const Ticket done : ends) order_behind(joined, done);
  if (on_streams) link->last = streams.end_of(joined);
  const Ticket end = streams.end_of(joined);
  engine_->matcher.advance();
  if (on_streams && launching_.holds_host)
    await({.op = Op::wait, .site = &requests.front().call.site, .ticket = end});
  return note_just_made(end);
}

}  // namespace hangfuzz::sim
