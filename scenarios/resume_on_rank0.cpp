// Section: end of the job
// Symptom: A resumed job freezes near its end, with rank 0 at the final barrier.
// Cause: Only rank 0 reads the checkpoint. DDP copies its weights to the others, but not its epoch, so they
// start from 0.
// Fix: Broadcast the epoch too.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::resume_on_rank0 {

// The checkpoint is on rank 0's own disk.
std::string saved_epoch(const Rank& rank) { return rank.id() == 0 ? "1" : "0"; }

void train(Rank& rank, const std::string& first_epoch) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  const Loader loader = even_loader(rank, 2);

  for (int epoch = std::stoi(first_epoch); epoch < 3; ++epoch) train_epoch(model, optimizer, loader);
  rank.world().barrier();
}

HANGFUZZ_LOOP("resume-on-rank0", .about = "only rank 0 knows the epoch to resume from", .ranks = {2, 4},
              .expect = Verdict::mismatch)
(Rank& rank) { train(rank, saved_epoch(rank)); }

HANGFUZZ_LOOP("resume-on-rank0-fixed", .about = "the epoch is broadcast", .ranks = {2, 4})
(Rank& rank) { train(rank, broadcast_object(rank, rank.world(), saved_epoch(rank), 0)); }

}  // namespace hangfuzz::scenarios::resume_on_rank0
