#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "hangfuzz/sim/operation.hpp"

namespace hangfuzz::sim {

struct Communicator {
  struct Arrival {
    int node;
    int device;
    int rank;
    auto operator<=>(const Arrival&) const = default;
  };

  Series collectives{};
  std::map<std::tuple<int, int, int>, Series> transfers{};  // By source, destination and tag.
  std::vector<Arrival> arrivals{};                          // Of those who wait for it to be created.
  std::string error{};                                      // Why creating it failed.

  Series& transfers_of(int rank, const Call& call);
  // Returns true for the last member to come. NCCL then fails if two of them are on one GPU.
  bool arrive(Arrival arrival);
};

struct SharedGroup {
  struct Split {
    std::vector<int> colors{};
    std::vector<int> keys{};
    std::map<int, SharedGroup*> children{};
    int collected = 0;
  };

  SharedGroup(int id, detail::GroupSpec spec, const Site& created)
      : info(id, std::move(spec)), rules(&rules_of(info.spec().backend)), site(created) {}

  // The one that `rank` means by the call's communicator number.
  Communicator& communicator(int rank, const Call& call);

  detail::GroupInfo info;
  const Rules* rules;
  Site site;
  bool rendezvous = false;
  RankSet joined;                                                   // Of a group that is found by name.
  std::map<std::tuple<int, int, int>, Communicator> communicators;  // By number and, for a pair, its ranks.
  std::map<std::pair<int, std::uint64_t>, Split> splits;            // By communicator and sequence.
};

// The groups of one run.
class Groups {
 public:
  void reset(int world_size, Backend backend);

  SharedGroup& world() { return *groups_.front(); }
  [[nodiscard]] const std::vector<std::unique_ptr<SharedGroup>>& all() const { return groups_; }
  // Ranks that give the same name, back end and members get the same group.
  SharedGroup& find_or_create(const detail::GroupSpec& spec, const Site& site);
  SharedGroup& create(detail::GroupSpec spec, const Site& site);
  // Notes that a member looks for the others under the group's name.
  void rendezvous(SharedGroup& group);

  [[nodiscard]] bool names_collide() const { return names_collide_; }
  [[nodiscard]] double shortest_timeout() const { return shortest_timeout_; }
  // An injected delay must not trip a call's own timeout either.
  void note_own_timeout(double seconds) {
    if (seconds > 0) shortest_timeout_ = std::min(shortest_timeout_, seconds);
  }

 private:
  using Name = std::pair<std::string, Backend>;
  struct Namesakes {
    std::map<std::vector<int>, SharedGroup*> by_members;
    bool rendezvous = false;
  };

  std::vector<std::unique_ptr<SharedGroup>> groups_;
  std::map<Name, Namesakes> by_name_;
  bool names_collide_ = false;
  double shortest_timeout_ = 0;
};

}  // namespace hangfuzz::sim
