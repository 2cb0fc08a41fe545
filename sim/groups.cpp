#include "hangfuzz/sim/groups.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "hangfuzz/trace/matching.hpp"

namespace hangfuzz::sim {

Series& Communicator::transfers_of(int rank, const Call& call) {
  const PairingKey key = pairing_key(rank, call);
  const Series fresh{.rules = collectives.rules, .group = collectives.group, .members = 2};
  return transfers.try_emplace({key.source, key.destination, key.tag}, fresh).first->second;
}

bool Communicator::arrive(Arrival arrival) {
  arrivals.push_back(arrival);
  if (std::ssize(arrivals) < collectives.members) return false;
  std::ranges::sort(arrivals);
  const auto twice = std::ranges::adjacent_find(arrivals, [](const Arrival& left, const Arrival& right) {
    return left.device != host_device && left.node == right.node && left.device == right.device;
  });
  if (twice != arrivals.end()) {
    error = fmt::format("NCCL: duplicate GPU: ranks {} and {} both use GPU {}", twice->rank,
                        std::next(twice)->rank, twice->device);
  }
  return true;
}

Communicator& SharedGroup::communicator(int rank, const Call& call) {
  const bool pair = call.communicator == pair_communicator;
  const auto [found, is_new] = communicators.try_emplace(
      {call.communicator, pair ? std::min(rank, call.peer) : 0, pair ? std::max(rank, call.peer) : 0});
  if (is_new) found->second.collectives = {.rules = rules, .group = &info, .members = pair ? 2 : info.size()};
  return found->second;
}

void Groups::reset(int world_size, Backend backend) {
  groups_.clear();
  by_name_.clear();
  names_collide_ = false;
  shortest_timeout_ = detail::default_timeout(backend);
  detail::GroupSpec spec{.name = "world", .backend = backend, .timeout = shortest_timeout_};
  spec.members.resize(world_size);
  std::iota(spec.members.begin(), spec.members.end(), 0);
  create(std::move(spec), Site::unknown());
}

SharedGroup& Groups::create(detail::GroupSpec spec, const Site& site) {
  shortest_timeout_ = std::min(shortest_timeout_, spec.timeout);
  return *groups_.emplace_back(std::make_unique<SharedGroup>(groups_.size(), std::move(spec), site));
}

SharedGroup& Groups::find_or_create(const detail::GroupSpec& spec, const Site& site) {
  SharedGroup*& group = by_name_[{spec.name, spec.backend}].by_members[spec.members];
  if (group == nullptr) group = &create(spec, site);
  return *group;
}

void Groups::rendezvous(SharedGroup& group) {
  // A group of one has nobody to look for, and the world and split groups are not found by name.
  if (group.rendezvous || group.info.size() == 1 || by_name_.empty() || &group == &world()) return;
  const auto found = by_name_.find({group.info.spec().name, group.info.spec().backend});
  if (found == by_name_.end()) return;
  group.rendezvous = true;
  names_collide_ |= std::exchange(found->second.rendezvous, true);
}

}  // namespace hangfuzz::sim
