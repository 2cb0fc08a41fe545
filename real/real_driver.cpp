#include "hangfuzz/real/real_driver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::real {
namespace {

using detail::Mode;
using detail::Request;
using detail::Ticket;

// A ticket stands for `queue` calls that end before the index `position`. With none, it is the event of that
// number.
CallIndex first_of(Ticket ticket) { return ticket.position - static_cast<CallIndex>(ticket.queue); }

std::byte* address_of(const Buffer& buffer) { return buffer.memory().data + buffer.byte_offset(); }

Elements elements_of(const Buffer* buffer) {
  return buffer == nullptr ? Elements{} : Elements{address_of(*buffer), buffer->count()};
}

Transfer transfer_for(const Request& request) {
  const Call& call = request.call;
  const detail::Membership& member = *request.membership;
  int peer = call.peer == no_rank ? no_rank : member.group().index_of(call.peer);
  if (call.communicator == pair_communicator) peer = peer > member.index() ? 1 : 0;
  return {.op = call.op,
          .dtype = call.dtype,
          .reduction = call.reduction,
          .peer = peer,
          .tag = call.tag,
          .input = elements_of(request.input),
          .output = elements_of(request.output),
          .input_splits = request.input_splits,
          .output_splits = request.output_splits};
}

std::pair<int, int> communicator_key(const Call& call) {
  return {call.communicator, call.communicator == pair_communicator ? call.peer : no_rank};
}

Meeting meeting_for(const detail::Membership& member, const Call& call) {
  const detail::GroupInfo& group = member.group();
  if (call.communicator != pair_communicator) {
    return {fmt::format("{}/{}", group.spec().name, call.communicator), member.index(), group.size(),
            call.device};
  }
  const int peer = group.index_of(call.peer);
  const int own = member.index();
  return {fmt::format("{}/{}:{}", group.spec().name, std::min(own, peer), std::max(own, peer)),
          own > peer ? 1 : 0, 2, call.device};
}

// Every member's color and key, in the group's order. NCCL's split does not tell who ended up where.
std::pair<std::vector<int>, std::vector<int>> exchange_colors(KeyValues& store, const Meeting& parent,
                                                              std::uint64_t sequence, int color, int key) {
  const std::string prefix = fmt::format("split/{}/{}/", parent.name, sequence);
  store.set(prefix + std::to_string(parent.index), fmt::format("{} {} ", color, key));
  if (store.add(prefix + "arrived", 1) == parent.size) {
    std::string table;
    for (int index = 0; index < parent.size; ++index) table += store.await(prefix + std::to_string(index));
    store.set(prefix + "table", table);
  }
  std::istringstream table{store.await(prefix + "table")};
  std::vector<int> colors(parent.size);
  std::vector<int> keys(parent.size);
  for (int index = 0; index < parent.size; ++index) table >> colors[index] >> keys[index];
  return {std::move(colors), std::move(keys)};
}

std::string user_key(std::string_view key) { return fmt::format("user/{}", key); }

// How long a call in a group may wait. `limit` is --timeout: it replaces the default and caps the others.
double patience_for(double group_timeout, Backend backend, std::optional<double> limit) {
  if (!limit) return group_timeout;
  return group_timeout == detail::default_timeout(backend) ? *limit : std::min(group_timeout, *limit);
}

}  // namespace

RealDriver::RealDriver(const detail::Placement& placement, Parts parts, std::optional<double> timeout)
    : placement_(placement),
      transport_(&parts.transport),
      recorder_(&parts.recorder),
      watchdog_(&parts.watchdog),
      injector_(&parts.injector),
      timeout_(timeout),
      order_(parts.recorder) {
  detail::GroupSpec world{
      .name = "world", .backend = placement.backend, .timeout = detail::default_timeout(placement.backend)};
  for (int rank = 0; rank < placement.world_size; ++rank) world.members.push_back(rank);
  JoinedGroup& group = add_group(world, Site::unknown());
  if (placement.backend == Backend::nccl) return;
  // Every rank is known to have come this far, so it is no call of the loop's, and may take its time.
  const Call call{.op = Op::new_group, .group = 0};
  standing(call, {}, std::max(group.patience, 60.0), [&] {
    group.communicators[communicator_key(call)] = transport_->connect(meeting_for(group.membership, call));
  });
}

template <class Action>
void RealDriver::standing(const Call& place, std::vector<CallIndex> awaited, double patience, Action action,
                          HostState state) {
  watchdog_->hold_if_stopping();
  recorder_->stand(state, place, std::move(awaited), patience);
  try {
    action();
  } catch (const TransportError& error) {
    // The record stays as it is: the cause is often another rank's, and this one is only waiting for it.
    watchdog_->fail(Trouble::transport, error.what());
  }
  watchdog_->hold_if_stopping();
  if (state == HostState::blocked) recorder_->run_on();
}

RealDriver::JoinedGroup& RealDriver::add_group(const detail::GroupSpec& spec, const Site& site) {
  const double patience = patience_for(spec.timeout, spec.backend, timeout_);
  injector_->respect(patience);
  recorder_->amend([&](RankReport& report) {
    report.groups.push_back({.name = spec.name,
                             .members = spec.members,
                             .backend = spec.backend,
                             .timeout = patience,
                             .site = site});
  });
  return groups_.emplace_back(static_cast<int>(groups_.size()), spec, placement_.rank, patience);
}

detail::Membership& RealDriver::join_group(const detail::GroupSpec& spec, const Site& site) {
  JoinedGroup& group = add_group(spec, site);
  if (spec.backend == Backend::nccl && !spec.bound_device) return group.membership;
  injector_->before_call(site);
  const Request request{.call = {.op = Op::new_group,
                                 .device = spec.bound_device.value_or(host_device),
                                 .group = group.info.id(),
                                 .site = site}};
  const CallIndex index = recorder_->begin(request, Progress::connecting, group.patience);
  group.membership.adopt(request.call.device);
  connect(group, request.call, index);
  recorder_->complete(index);
  return group.membership;
}

void RealDriver::connect(JoinedGroup& group, const Call& call, CallIndex index) {
  recorder_->amend([&](RankReport& report) { report.groups[call.group].rendezvous = group.info.size() > 1; });
  standing(call, {index}, group.patience, [&] {
    group.communicators[communicator_key(call)] = transport_->connect(meeting_for(group.membership, call));
  });
  recorder_->connected(index);
}

Communicator& RealDriver::communicator_for(JoinedGroup& group, const Call& call) {
  return *group.communicators.at(communicator_key(call));
}

// Numbers and records the call, and creates its communicator if this is its first use.
CallIndex RealDriver::begin(Request& request, bool batched) {
  JoinedGroup& group = groups_[request.membership->group().id()];
  injector_->before_call(request.call.site);
  const bool is_new = group.membership.number(request.call, batched, placement_.local_rank);
  // A Gloo recv may be posted long before its message, and is timed only while the host waits for it.
  const bool timed = placement_.backend == Backend::nccl || is_collective(request.call.op);
  const CallIndex index = recorder_->begin(request, is_new ? Progress::connecting : Progress::pending,
                                           timed ? group.patience : unlimited);
  if (is_new) connect(group, request.call, index);
  return index;
}

detail::Membership* RealDriver::split(detail::Membership& parent, int color, int key, const Site& site) {
  JoinedGroup& group = groups_[parent.group().id()];
  Request request{.membership = &parent, .call = {.op = Op::split, .site = site}};
  const CallIndex index = begin(request, false);
  const Call& call = request.call;

  std::map<int, detail::GroupSpec> children;
  standing(call, {index}, group.patience, [&] {
    const auto [colors, keys] =
        exchange_colors(*watchdog_, meeting_for(parent, call), call.sequence, color, key);
    children = detail::split_groups(group.info, call.sequence, colors, keys);
  });
  // NCCL may deadlock if a communicator is split while it has operations outstanding.
  for (const Recorder::Pending& earlier : recorder_->pending()) {
    const bool same = earlier.call.group == call.group && earlier.call.communicator == call.communicator;
    if (same && earlier.index != index && stream_of(call.device)) block_on(earlier.index, call);
  }

  JoinedGroup* child = color < 0 ? nullptr : &add_group(children.at(color), site);
  const Call first{.device = call.device};
  std::optional<Meeting> meeting;
  if (child != nullptr) {
    child->membership.adopt(call.device);
    meeting = meeting_for(child->membership, first);
  }
  standing(call, {index}, group.patience, [&] {
    auto communicator = communicator_for(group, call).split(color, meeting);
    if (child != nullptr) child->communicators[communicator_key(first)] = std::move(communicator);
  });
  recorder_->complete(index);
  return child == nullptr ? nullptr : &child->membership;
}

Ticket RealDriver::launch(std::span<Request> requests, Mode mode, bool batched) {
  std::vector<Transfer> transfers;
  Ticket ticket{.queue = static_cast<int>(requests.size())};
  for (Request& request : requests) {
    ticket.position = begin(request, batched) + 1;
    transfers.push_back(transfer_for(request));
  }
  const Call& call = requests.front().call;
  JoinedGroup& group = groups_[call.group];
  Communicator& communicator = communicator_for(group, call);
  const auto stream = stream_of(call.device);
  const CallIndex first = first_of(ticket);

  standing(call, {first}, group.patience, [&] {
    recorder_->sweep(Recorder::Sweep::oldest);
    const auto operations = communicator.launch(transfers, mode);
    std::vector<CallIndex> after;
    if (stream || is_collective(call.op)) after = order_.enqueue(first, &communicator, stream.value_or(0));
    for (std::size_t at = 0; at < operations.size(); ++at)
      recorder_->launched(first + at, operations[at], after);
    if (mode == Mode::async) return;

    if (stream) order_.wait(*stream, first, after);
    if (stream && call.op != Op::barrier) return operations.front()->wait();
    operations.front()->synchronize();
    recorder_->complete(first);
  });
  return ticket;
}

Ticket RealDriver::submit(const Request& request, Mode mode) {
  Request numbered = request;
  return launch({&numbered, 1}, mode, false);
}

Ticket RealDriver::submit_batch(std::span<const Request> requests) {
  std::vector<Request> numbered(requests.begin(), requests.end());
  return launch(numbered, Mode::async, true);
}

void RealDriver::block_on(CallIndex index, std::optional<Call> place, HostState state) {
  const auto pending = recorder_->find_pending(index);
  if (!pending) return;
  standing(
      place.value_or(pending->call), {index}, groups_[pending->call.group].patience,
      [&] {
        pending->operation->synchronize();
        recorder_->complete(index);
      },
      state);
}

Ticket RealDriver::record_event(int device) {
  const auto stream = stream_of(device);
  if (!stream) return {};
  standing({.op = Op::wait, .device = device}, {}, unlimited, [&] {
    std::erase_if(events_, [](const auto& entry) { return entry.second.end->done(); });
    events_[++events_recorded_] = {transport_->record_event(device), device, order_.ahead_in(*stream)};
  });
  return {.position = events_recorded_};
}

const RealDriver::RecordedEvent* RealDriver::event_of(Ticket ticket) const {
  const auto found = ticket.queue == 0 ? events_.find(ticket.position) : events_.end();
  return found == events_.end() ? nullptr : &found->second;
}

void RealDriver::wait(Ticket ticket, const Site& site) {
  const Call place{.op = Op::wait, .site = site};
  if (const RecordedEvent* event = event_of(ticket)) {
    standing(place, {}, unlimited, [&] { event->end->wait(); });
    for (const CallIndex index : event->behind) order_.wait(stream_of(event->device).value_or(0), index);
  }
  for (CallIndex index = first_of(ticket); index < ticket.position; ++index) {
    const auto pending = recorder_->find_pending(index);
    if (!pending) continue;
    if (const auto stream = stream_of(pending->call.device)) {
      standing(place, {}, unlimited, [&] { pending->operation->wait(); });
      order_.wait(*stream, index);
    } else {
      block_on(index, place);
    }
  }
}

void RealDriver::synchronize(Ticket ticket, const Site& site) {
  if (const RecordedEvent* event = event_of(ticket))
    standing({.op = Op::wait, .site = site}, event->behind, unlimited, [&] { event->end->synchronize(); });
  for (CallIndex index = first_of(ticket); index < ticket.position; ++index) {
    block_on(index, Call{.op = Op::wait, .site = site});
  }
}

void RealDriver::synchronize_device(int device, const Site& site) {
  const auto stream = stream_of(device);
  if (!stream) return;
  // What holds the current stream comes first, as in the simulator.
  std::vector<CallIndex> awaited = order_.ahead_in(*stream);
  for (const Recorder::Pending& pending : recorder_->pending()) {
    if (pending.call.device == device) awaited.push_back(pending.index);
  }
  standing({.op = Op::synchronize, .device = device, .site = site}, std::move(awaited), unlimited,
           [&] { transport_->synchronize(device); });
}

bool RealDriver::reached(Ticket ticket, const Site& site) {
  bool all_done = true;
  if (const RecordedEvent* event = event_of(ticket))
    standing({.op = Op::wait, .site = site}, event->behind, unlimited,
             [&] { all_done = event->end->done(); });
  for (CallIndex index = first_of(ticket); index < ticket.position && all_done; ++index) {
    const auto pending = recorder_->find_pending(index);
    if (!pending) continue;
    standing({.op = Op::wait, .site = site}, {index}, unlimited,
             [&] { all_done = pending->operation->done(); });
    if (all_done) recorder_->complete(index);
  }
  return all_done;
}

std::optional<std::uintptr_t> RealDriver::stream_of(int device) {
  return device == host_device ? std::nullopt : transport_->current_stream(device);
}

std::shared_ptr<detail::Memory> RealDriver::allocate(std::size_t bytes, int device, bool shape_only) {
  watchdog_->hold_if_stopping();
  const std::size_t room = std::max<std::size_t>(bytes, 1);
  std::shared_ptr<void> owner = device == host_device ? nullptr : transport_->allocate(room, device);
  // calloc leaves a large buffer's pages untouched.
  if (!owner) owner = {std::calloc(room, 1), std::free};  // NOLINT(cppcoreguidelines-no-malloc)
  if (!owner) throw std::runtime_error{fmt::format("there is no memory for a buffer of {} bytes", bytes)};
  auto* data = static_cast<std::byte*>(owner.get());
  return std::make_shared<detail::Memory>(detail::Memory{
      .data = data, .owner = std::move(owner), .bytes = bytes, .device = device, .shape_only = shape_only});
}

void RealDriver::copy_with_host(void* to, const void* from, const Buffer& buffer, const Call& place) {
  const auto stream = stream_of(place.device);
  if (!stream) {
    if (buffer.bytes() > 0) std::memcpy(to, from, buffer.bytes());
    return;
  }
  using enum Transport::Direction;
  standing(place, order_.ahead_in(*stream), unlimited, [&] {
    transport_->copy(to, from, buffer.bytes(), place.device, place.op == Op::read ? to_host : to_device);
  });
}

void RealDriver::read(const Buffer& buffer, std::byte* values, const Site& site) {
  copy_with_host(values, address_of(buffer), buffer,
                 {.op = Op::read, .device = buffer.device().index, .site = site});
}

void RealDriver::write(const Buffer& buffer, const std::byte* values, const Site& site) {
  copy_with_host(address_of(buffer), values, buffer,
                 {.op = Op::write, .device = buffer.device().index, .site = site});
}

void RealDriver::copy(const Buffer& source, const Buffer& destination, const Site& /*site*/) {
  const int device = source.device().index;
  if (source.bytes() == 0 || address_of(source) == address_of(destination)) return;
  if (stream_of(device)) {
    transport_->copy(address_of(destination), address_of(source), source.bytes(), device,
                     Transport::Direction::within_device);
  } else {
    std::memmove(address_of(destination), address_of(source), source.bytes());
  }
}

void RealDriver::blend(const detail::Blend& weights, const Buffer& source, const Buffer& destination,
                       const Site& /*site*/) {
  const int device = destination.device().index;
  if (stream_of(device)) {
    transport_->blend(weights, destination.dtype(), elements_of(&destination), address_of(source), device);
  } else {
    detail::blend(weights, destination.dtype(), address_of(destination), address_of(source),
                  static_cast<std::size_t>(destination.count()));
  }
}

void RealDriver::store_set(std::string_view key, std::string_view value) {
  watchdog_->set(user_key(key), std::string{value});
}

std::optional<std::string> RealDriver::store_get(std::string_view key, const Site& /*site*/) {
  return watchdog_->find(user_key(key));
}

std::int64_t RealDriver::store_add(std::string_view key, std::int64_t amount) {
  try {
    return watchdog_->add(user_key(key), amount);
  } catch (const std::invalid_argument& error) {
    throw RankError{fmt::format("cannot add to the store's key '{}': {}", key, error.what()),
                    Site::unknown()};
  }
}

void RealDriver::store_wait(std::string_view key, const Site& site) {
  standing({.op = Op::store_wait, .site = site}, {}, groups_.front().patience,
           [&] { watchdog_->await(user_key(key)); });
}

void RealDriver::drain() {
  for (const Recorder::Pending& pending : recorder_->pending()) {
    block_on(pending.index, Call{.op = Op::exit}, HostState::exiting);
  }
}

void RealDriver::report_replica(detail::Replica replica) {
  recorder_->amend([&](RankReport& report) { report.replicas.push_back(std::move(replica)); });
}

}  // namespace hangfuzz::real
