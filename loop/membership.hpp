// Not public: groups, and which communicator each call uses. Simulated and real ranks share these rules.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "hangfuzz/trace/call.hpp"

namespace hangfuzz::detail {

// PyTorch's defaults, in seconds.
constexpr double default_timeout(Backend backend) { return backend == Backend::nccl ? 600 : 1800; }

struct GroupSpec {
  std::string name{};          // Members find each other under it.
  std::vector<int> members{};  // Global ranks, in the group's order.
  Backend backend = Backend::nccl;
  double timeout = default_timeout(Backend::nccl);
  std::optional<int> bound_device{};   // NCCL's communicator is created with the group, on this GPU.
  bool has_pair_communicators = true;  // For NCCL's unbatched sends. If not, they use the group's.
  double split_timeout = 0;            // If it is not `timeout`.
};

// What all members of a group have in common. The simulator keeps one for all of them.
class GroupInfo {
 public:
  GroupInfo(int id, GroupSpec spec);

  [[nodiscard]] int id() const { return id_; }
  [[nodiscard]] const GroupSpec& spec() const { return spec_; }
  [[nodiscard]] int size() const { return static_cast<int>(spec_.members.size()); }
  // A global rank's place in the group, or no_rank.
  [[nodiscard]] int index_of(int rank) const;

 private:
  int id_;
  GroupSpec spec_;
  std::unordered_map<int, int> indices_;  // Empty if the members are consecutive.
};

// One rank's side of a group.
class Membership {
 public:
  Membership(const GroupInfo& group, int rank) : group_(&group), index_(group.index_of(rank)) {}

  [[nodiscard]] const GroupInfo& group() const { return *group_; }
  [[nodiscard]] int index() const { return index_; }

  // Fills in the call's group, communicator and sequence, and a barrier's device. Returns true if the rank
  // has not used that communicator before, and so must now create it with the others.
  bool number(Call& call, bool batched, int local_rank);
  // Records that the communicator for `device` exists without a first call: Gloo's, a bound or a split one.
  void adopt(int device);

 private:
  struct Communicator {
    int device;
    std::uint64_t collectives;
  };
  // (communicator, peer, op, tag) to the calls made so far.
  using Channels = std::map<std::tuple<int, int, Op, int>, std::uint64_t>;

  [[nodiscard]] int barrier_device(int local_rank) const;
  bool number_transfer(Call& call);

  const GroupInfo* group_;
  int index_;
  std::vector<Communicator> communicators_;
  std::unique_ptr<Channels> channels_;
};

// The groups that a split makes. `colors` and `keys` are in the parent's order; `sequence` is the split's.
std::map<int, GroupSpec> split_groups(const GroupInfo& parent, std::uint64_t sequence,
                                      const std::vector<int>& colors, const std::vector<int>& keys);

}  // namespace hangfuzz::detail
