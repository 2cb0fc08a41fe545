#include "hangfuzz/sim/first_uses.hpp"

#include <utility>

namespace hangfuzz::sim {

bool FirstUses::may_change_algorithm(const Call& call) const {
  return !is_made_of_transfers(call.op) && (kinds_ | every_direction) != every_direction;
}

FirstUses::Awaited FirstUses::connect(const Call& call, const detail::Membership& member,
                                      bool changes_algorithm) {
  const bool connects_rings = changes_algorithm || !may_change_algorithm(call);
  kinds_ |= kind_of(call);
  return is_made_of_transfers(call.op) ? connect_directions(call, member) : Awaited{.all = connects_rings};
}

FirstUses::Awaited FirstUses::connect_directions(const Call& call, const detail::Membership& member) {
  if (!directions_) directions_ = std::make_unique<Directions>();
  auto& [to, from] = *directions_;
  const detail::GroupInfo& group = member.group();
  const int own = group.spec().members[member.index()];
  const auto is_new = [&](Peers& peers) { return !peers.all && peers.some.insert(call.peer).second; };
  if (is_point_to_point(call.op)) return {.all = call.peer != own && is_new(call.op == Op::send ? to : from)};
  if (call.op != Op::all_to_all && call.peer != own) {
    if (!is_new(call.op == Op::gather ? to : from)) return {};
    return {.members = {group.index_of(call.peer)}};
  }

  const bool sends = call.op != Op::gather && !to.all;
  const bool receives = call.op != Op::scatter && !from.all;
  Awaited awaited{.all = (sends && to.some.empty()) || (receives && from.some.empty())};
  for (int index = 0; (sends || receives) && !awaited.all && index < group.size(); ++index) {
    const int peer = group.spec().members[index];
    if ((sends && !to.has(peer)) || (receives && !from.has(peer))) awaited.members.push_back(index);
  }
  if (sends) to = {.all = true};
  if (receives) from = {.all = true};
  return awaited;
}

}  // namespace hangfuzz::sim
