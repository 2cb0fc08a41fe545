// Section: start-up
// Symptom: The job freezes in the first call on a new group.
// Cause: Groups are named by counting `new_group` calls. Rank 0 creates two groups in the opposite order to
// the others, so they look for each other under different names.
// Fix: Create the groups in one order on all ranks.
#include <numeric>

#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::group_creation_order {

std::vector<int> ranks_from(const Rank& rank, int first) {
  std::vector<int> members(rank.world_size() - first);
  std::iota(members.begin(), members.end(), first);
  return members;
}

// Rank 0 learns, and the others act with its weights.
void train(Rank& rank, const Group& everyone, const Group& actors) {
  const Buffer weights = rank.zeros(8);
  const Buffer rewards = rank.zeros(2);
  for (int round = 0; round < 2; ++round) {
    everyone.broadcast(weights, 0);
    if (actors.is_member()) actors.all_reduce(rewards);
    everyone.reduce(rewards, 0);
  }
}

HANGFUZZ_LOOP("group-creation-order", .about = "ranks create two groups in different orders", .ranks = {3, 4},
              .expect = Verdict::hang)
(Rank& rank) {
  if (rank.id() == 0) {
    const Group everyone = rank.new_group(ranks_from(rank, 0));
    train(rank, everyone, rank.new_group(ranks_from(rank, 1)));
  } else {
    const Group actors = rank.new_group(ranks_from(rank, 1));
    train(rank, rank.new_group(ranks_from(rank, 0)), actors);
  }
}

HANGFUZZ_LOOP("group-creation-order-fixed", .about = "all ranks create the groups in one order",
              .ranks = {3, 4})
(Rank& rank) {
  const Group everyone = rank.new_group(ranks_from(rank, 0));
  const Group actors = rank.new_group(ranks_from(rank, 1));
  train(rank, everyone, actors);
}

}  // namespace hangfuzz::scenarios::group_creation_order
