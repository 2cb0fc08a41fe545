// Section: end of the job
// Symptom: The job freezes just as its time budget runs out, in some runs only.
// Cause: Each rank reads its own clock. One that is late stops and goes to the final barrier, while the
// others have begun another step.
// Fix: Stop when any rank says that the time is up.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::time_budget {

constexpr Seconds budget{35};
constexpr Seconds step_time{10};

void train(Rank& rank, bool (*out_of_time)(Rank&)) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};

  for (const Batch batch : even_loader(rank, 6)) {
    rank.elapse(step_time);
    train_step(model, optimizer, batch);
    if (out_of_time(rank)) break;
  }
  rank.world().barrier();
}

HANGFUZZ_LOOP("time-budget", .about = "each rank checks the time budget on its own clock", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](Rank& self) { return self.now() > budget; });
}

HANGFUZZ_LOOP("time-budget-fixed", .about = "the ranks agree that the time is up", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](Rank& self) { return any_rank(self, self.now() > budget); });
}

}  // namespace hangfuzz::scenarios::time_budget
