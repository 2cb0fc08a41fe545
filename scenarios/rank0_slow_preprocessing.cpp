// Section: error
// Symptom: Ten minutes after the start, the watchdog kills every rank but rank 0, which is still tokenising.
// Cause: The others wait for rank 0 in a barrier, for longer than the group's timeout.
// Fix: Wait on a group whose timeout allows for the work.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::rank0_slow_preprocessing {

void prepare_and_train(Rank& rank, const Group& waiting) {
  waiting.barrier();
  if (rank.id() == 0) rank.elapse(std::chrono::minutes{45});
  waiting.barrier();

  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  train_epoch(model, optimizer, even_loader(rank, 2));
}

HANGFUZZ_LOOP("rank0-slow-preprocessing", .about = "rank 0 works for longer than the timeout",
              .ranks = {2, 4}, .expect = Verdict::timeout)
(Rank& rank) { prepare_and_train(rank, rank.world()); }

HANGFUZZ_LOOP("rank0-slow-preprocessing-fixed", .about = "the wait is on a group with a long timeout",
              .ranks = {2, 4})
(Rank& rank) {
  const auto everyone = rank.world().members();
  prepare_and_train(rank, rank.new_group({everyone.begin(), everyone.end()}, std::chrono::hours{2}));
}

}  // namespace hangfuzz::scenarios::rank0_slow_preprocessing
