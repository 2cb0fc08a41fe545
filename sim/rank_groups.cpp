// How a simulated rank joins groups, and connects to their members.
#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/sim/engine.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::sim {

SimulatedRank::Member& SimulatedRank::add_member(SharedGroup& group) {
  return *members_.emplace_back(std::make_unique<Member>(group, placement_.rank));
}

detail::Membership& SimulatedRank::join_group(const detail::GroupSpec& spec, const Site& site) {
  SharedGroup& group = engine_->groups.find_or_create(spec, site);
  if (group.joined.contains(placement_.rank))
    throw RankError{fmt::format("it joins the group '{}' twice", spec.name), site};
  group.joined.insert(placement_.rank);
  Member& member = add_member(group);
  if (!group.rules->connects_at_creation && !spec.bound_device) return member;

  const int device = group.rules->runs_on_streams ? spec.bound_device.value_or(host_device) : host_device;
  member.adopt(device);
  const Call call{.op = Op::new_group, .device = device, .group = group.info.id(), .site = site};
  keep_pace(call);
  Operation& operation = begin_call(call, 0);
  record_call(operation);
  connect(group, *link_for(member, operation.call).communicator, operation);
  engine_->streams.operations().release(operation);
  return member;
}

detail::Membership* SimulatedRank::split(detail::Membership& parent, int color, int key, const Site& site) {
  SharedGroup& group = *static_cast<Member&>(parent).shared;
  Link* link = nullptr;
  Operation& operation = issue({.membership = &parent,
                                .call = {.op = Op::split, .site = site},
                                .timeout = group.info.spec().split_timeout},
                               false, link);
  const Call call = operation.call;
  const auto entry = group.splits.try_emplace({call.communicator, call.sequence}).first;
  SharedGroup::Split& split = entry->second;
  split.colors.resize(group.info.size());
  split.keys.resize(group.info.size());
  split.colors[parent.index()] = color;
  split.keys[parent.index()] = key;

  const Ticket ticket = group.rules->runs_on_streams ? launch_on_gpu(operation, *link, detail::Mode::async)
                                                     : launch_on_host(operation, *link);
  engine_->matcher.advance();
  if (!await({.op = call.op, .site = &site, .call = &call, .ticket = ticket})) return nullptr;

  if (split.collected == 0) {
    for (auto& [child, spec] : detail::split_groups(group.info, call.sequence, split.colors, split.keys)) {
      split.children[child] = &engine_->groups.create(std::move(spec), site);
    }
  }
  Member* member = color < 0 ? nullptr : &add_member(*split.children.at(color));
  if (member != nullptr) member->adopt(call.device);
  if (++split.collected == group.info.size()) group.splits.erase(entry);
  return member;
}

void SimulatedRank::connect(SharedGroup& group, Communicator& communicator, const Operation& operation) {
  const Call& call = operation.call;
  engine_->groups.rendezvous(group);
  if (communicator.arrive({placement_.rank / placement_.local_size, call.device, placement_.rank})) {
    for (const auto& arrival : std::exchange(communicator.arrivals, {}))
      engine_->scheduler.wake(arrival.rank);
  } else {
    hold_in(operation, Progress::connecting);
  }
  if (!communicator.error.empty()) throw RankError{communicator.error, call.site};
}

void SimulatedRank::connect_on_first_use(Link& link, const detail::Membership& member,
                                         const Operation& operation) {
  const Call& call = operation.call;
  if (launching_.connects_rings_at_creation && !is_made_of_transfers(call.op)) return;
  engine_->met_a_new_kind |= link.first_uses.may_change_algorithm(call);
  const FirstUses::Awaited awaited = link.first_uses.connect(call, member, engine_->new_algorithms);
  if (awaited.all) await_member(operation, Meeting::everyone, Progress::first_use);
  for (const int other : awaited.members) await_member(operation, other, Progress::first_use);
}

// The meeting cannot end meanwhile, since this rank's call has not been launched.
void SimulatedRank::await_member(const Operation& operation, int member, Progress progress) {
  if (operation.meeting->has(member)) return;
  operation.meeting->held.emplace(member, placement_.rank);
  hold_in(operation, progress);
}

void SimulatedRank::hold_in(const Operation& operation, Progress progress) {
  held_in_ = &operation;
  held_as_ = progress;
  suspend_at({.op = operation.call.op, .site = &operation.call.site, .call = &operation.call},
             HostState::blocked, {});
  held_in_ = nullptr;
}

std::optional<Progress> SimulatedRank::progress_on_host(const Operation& operation) const {
  const bool is_in_its_batch =
      held_in_ != nullptr && held_as_ == Progress::first_use && operation.stream == 0;
  return held_in_ == &operation || is_in_its_batch ? std::optional{held_as_} : std::nullopt;
}

}  // namespace hangfuzz::sim
