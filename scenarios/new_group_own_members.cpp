// Section: start-up
// Symptom: The job freezes at start-up in most runs, and not always at the same line.
// Cause: Each rank calls `new_group` for its own pair only. Groups are named by counting those calls, so all
// pairs get one name and race for the same keys.
// Fix: Create every group on every rank.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::new_group_own_members {

std::vector<int> pair_of(const Rank& rank, int member) {
  const int first = member - (member % 2);
  return first + 1 < rank.world_size() ? std::vector{first, first + 1} : std::vector{first};
}

void train(Rank& rank, const Group& pair) {
  Model network{rank, {Linear{3, 4}, SyncBatchNorm{4, pair}, Linear{4, 2}}};
  Ddp model{network};
  Sgd optimizer{network};
  train_epoch(model, optimizer, even_loader(rank, 2));
}

HANGFUZZ_LOOP("new-group-own-members", .about = "each rank creates only its own group", .ranks = {4},
              .expect = Verdict::mismatch)
(Rank& rank) { train(rank, rank.new_group(pair_of(rank, rank.id()))); }

HANGFUZZ_LOOP("new-group-own-members-fixed", .about = "every rank creates every group", .ranks = {4})
(Rank& rank) {
  Group own;
  for (int first = 0; first < rank.world_size(); first += 2) {
    const Group pair = rank.new_group(pair_of(rank, first));
    if (pair.is_member()) own = pair;
  }
  train(rank, own);
}

}  // namespace hangfuzz::scenarios::new_group_own_members
