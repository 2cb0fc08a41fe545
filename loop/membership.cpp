#include "hangfuzz/loop/membership.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::detail {

GroupInfo::GroupInfo(int id, GroupSpec spec) : id_(id), spec_(std::move(spec)) {
  const auto gap = [](int rank, int next) { return next != rank + 1; };
  if (std::ranges::adjacent_find(spec_.members, gap) == spec_.members.end()) return;
  for (int index = 0; index < size(); ++index) indices_.emplace(spec_.members[index], index);
}

int GroupInfo::index_of(int rank) const {
  if (indices_.empty()) {
    const bool inside = size() > 0 && rank >= spec_.members.front() && rank <= spec_.members.back();
    return inside ? rank - spec_.members.front() : no_rank;
  }
  const auto found = indices_.find(rank);
  return found == indices_.end() ? no_rank : found->second;
}

void Membership::adopt(int device) { communicators_.push_back({device, 0}); }

bool Membership::number(Call& call, bool batched, int local_rank) {
  const GroupSpec& spec = group_->spec();
  call.group = group_->id();
  call.communicator = 0;
  bool is_new = false;

  if (spec.backend == Backend::gloo) {
    if (communicators_.empty()) adopt(host_device);
  } else {
    call.tag = 0;
    if (call.device == host_device) {
      if (call.op != Op::barrier && call.op != Op::split) {
        throw RankError{fmt::format("{}: NCCL cannot use a buffer in host memory", name_of(call.op)),
                        call.site};
      }
      call.device = barrier_device(local_rank);
    }
    if (is_point_to_point(call.op) && !batched && spec.has_pair_communicators) {
      call.communicator = pair_communicator;
      return number_transfer(call);
    }
    const auto found = std::ranges::find(communicators_, call.device, &Communicator::device);
    call.communicator = static_cast<std::int16_t>(found - communicators_.begin());
    is_new = found == communicators_.end();
    if (is_new) adopt(call.device);
  }

  if (is_point_to_point(call.op)) {
    number_transfer(call);
  } else {
    call.sequence = ++communicators_[call.communicator].collectives;
  }
  return is_new;
}

// The current device plays no part, as in ProcessGroupNCCL.
int Membership::barrier_device(int local_rank) const {
  if (communicators_.empty()) return local_rank;
  return std::ranges::min(communicators_, {}, &Communicator::device).device;
}

// Returns whether this is the first transfer with the peer on the communicator, in either direction.
bool Membership::number_transfer(Call& call) {
  if (!channels_) channels_ = std::make_unique<Channels>();
  call.sequence = ++(*channels_)[{call.communicator, call.peer, call.op, call.tag}];
  const Op opposite = call.op == Op::send ? Op::recv : Op::send;
  return call.sequence == 1 && !channels_->contains({call.communicator, call.peer, opposite, call.tag});
}

std::map<int, GroupSpec> split_groups(const GroupInfo& parent, std::uint64_t sequence,
                                      const std::vector<int>& colors, const std::vector<int>& keys) {
  std::vector<int> order(colors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int index) { return keys[index]; });

  std::map<int, GroupSpec> groups;
  for (const int index : order) {
    if (colors[index] < 0) continue;
    GroupSpec& group = groups[colors[index]];
    if (group.members.empty()) {
      group.name = fmt::format("{}/split{}.{}", parent.spec().name, sequence, colors[index]);
      group.backend = parent.spec().backend;
      group.timeout = parent.spec().timeout;
    }
    group.members.push_back(parent.spec().members[index]);
  }
  return groups;
}

}  // namespace hangfuzz::detail
