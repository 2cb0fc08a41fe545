// Section: evaluation
// Symptom: The job freezes or aborts at the first step that logs.
// Cause: Only rank 0 all-reduces the loss for its log line. That one number is paired with the others' next
// gradient all-reduce.
// Fix: All-reduce on every rank, and only print on rank 0.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::rank0_logging_all_reduce {

constexpr std::int64_t log_every = 2;

void train(Rank& rank, void (*log)(Rank&, const Buffer& loss)) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};

  for (const Batch batch : even_loader(rank, 4)) {
    optimizer.zero_grad();
    Loss loss = model.forward(batch);
    loss.backward();
    optimizer.step();
    if ((batch.index + 1) % log_every == 0) log(rank, loss.buffer());
  }
}

void average_on_rank_0(Rank& rank, const Buffer& loss) {
  if (rank.id() == 0) {
    rank.world().all_reduce(loss, Reduction::avg);
    [[maybe_unused]] const double logged = loss.item();
  }
}

void average_everywhere(Rank& rank, const Buffer& loss) {
  rank.world().all_reduce(loss, Reduction::avg);
  if (rank.id() == 0) {
    [[maybe_unused]] const double logged = loss.item();
  }
}

HANGFUZZ_LOOP("rank0-logging-all-reduce", .about = "only rank 0 all-reduces the loss that it logs",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) { train(rank, average_on_rank_0); }

HANGFUZZ_LOOP("rank0-logging-all-reduce-fixed", .about = "every rank takes part in the average",
              .ranks = {2, 4})
(Rank& rank) { train(rank, average_everywhere); }

}  // namespace hangfuzz::scenarios::rank0_logging_all_reduce
