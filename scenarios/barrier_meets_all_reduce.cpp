// Section: wrong results
// Symptom: Nothing freezes on NCCL, but the logged loss is too small. On Gloo the same code hangs.
// Cause: NCCL's barrier is an all-reduce of one float. Rank 0 averages the loss before the barrier and the
// others after it, so each loss is paired with a barrier's zero.
// Fix: Make the two calls in one order on all ranks.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::barrier_meets_all_reduce {

Buffer last_loss(Rank& rank) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};
  const Loader loader = even_loader(rank, 2);
  train_epoch(model, optimizer, loader);
  return network.forward(loader[0], no_grad).buffer();
}

HANGFUZZ_LOOP("barrier-meets-all-reduce", .about = "a barrier pairs with a one-float all-reduce",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) {
  const Buffer loss = last_loss(rank);
  if (rank.id() != 0) rank.world().barrier();  // The others wait here while rank 0 saves.
  rank.world().all_reduce(loss);
  if (rank.id() == 0) {
    rank.store().set("checkpoint", std::to_string(loss.item()));
    rank.world().barrier();
  }
}

HANGFUZZ_LOOP("barrier-meets-all-reduce-fixed", .about = "the calls come in one order", .ranks = {2, 4})
(Rank& rank) {
  const Buffer loss = last_loss(rank);
  rank.world().all_reduce(loss);
  if (rank.id() == 0) rank.store().set("checkpoint", std::to_string(loss.item()));
  rank.world().barrier();
}

}  // namespace hangfuzz::scenarios::barrier_meets_all_reduce
