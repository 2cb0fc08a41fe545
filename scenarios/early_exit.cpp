// Section: end of the job
// Symptom: One process ends with status 0, and the others wait for it until the watchdog kills them.
// Cause: A rank that has no benchmark to run returns before the all-reduce of the scores. NCCL does not
// notice that it is gone.
// Fix: Let that rank add its zeros.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::early_exit {

// There is one benchmark fewer than there are ranks.
bool has_benchmark(const Rank& rank) { return rank.id() + 1 < rank.world_size(); }

Buffer run_benchmark(Model& model) { return model.forward({.sample = model.rank().id()}, no_grad).buffer(); }

HANGFUZZ_LOOP("early-exit", .about = "a rank with nothing to do exits early", .ranks = {2, 4},
              .expect = Verdict::hang)
(Rank& rank) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  train_epoch(model, optimizer, even_loader(rank, 2));
  if (!has_benchmark(rank)) return;
  const Buffer score = run_benchmark(network);
  rank.world().all_reduce(score);
  [[maybe_unused]] const double total = score.item();
}

HANGFUZZ_LOOP("early-exit-fixed", .about = "the idle rank stays for the all-reduce", .ranks = {2, 4})
(Rank& rank) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  train_epoch(model, optimizer, even_loader(rank, 2));
  const Buffer score = has_benchmark(rank) ? run_benchmark(network) : rank.zeros(1);
  rank.world().all_reduce(score);
  [[maybe_unused]] const double total = score.item();
}

}  // namespace hangfuzz::scenarios::early_exit
