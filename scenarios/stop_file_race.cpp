// Section: end of the job
// Symptom: When asked to stop, the job usually saves and exits, and now and then freezes instead.
// Cause: Rank 0 writes a stop file, and every rank looks for it by itself. One that looks just before it
// appears goes on to another step.
// Fix: Stop when any rank has seen the file.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::stop_file_race {

constexpr std::int64_t converged_at = 1;

void train(Rank& rank, bool (*stops)(Rank&, bool seen)) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};

  for (const Batch batch : even_loader(rank, 4)) {
    rank.elapse(Seconds{1});  // Loading the batch.
    if (stops(rank, rank.store().contains("stop"))) break;
    train_step(model, optimizer, batch);
    if (rank.id() == 0 && batch.index == converged_at) rank.store().set("stop", "converged");
  }
  rank.world().barrier();
}

HANGFUZZ_LOOP("stop-file-race", .about = "ranks look for a stop file at different moments", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](Rank&, bool seen) { return seen; });
}

HANGFUZZ_LOOP("stop-file-race-fixed", .about = "the ranks agree on having seen it", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](Rank& self, bool seen) { return any_rank(self, seen); });
}

}  // namespace hangfuzz::scenarios::stop_file_race
