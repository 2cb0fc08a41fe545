// Section: training
// Symptom: The job freezes at a random step, more often on a busy cluster.
// Cause: A rank starts the next all-reduce of its statistics only if the last one has completed. When one
// rank is late, the ranks see different answers.
// Fix: Wait for the last one instead of polling it.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::poll_then_log {

void train(Rank& rank, bool (*is_free)(const Work&)) {
  const Group logging = rank.world().split(0, rank.id());
  const Buffer statistics = rank.zeros(4);
  logging.barrier();

  Work logged;
  for (int step = 0; step < 4; ++step) {
    if (is_free(logged)) logged = logging.async().all_reduce(statistics);
    rank.elapse(Seconds{1});  // The step itself.
  }
  logging.barrier();
}

HANGFUZZ_LOOP("poll-then-log", .about = "a collective depends on whether another has completed yet",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](const Work& last) { return last.is_completed(); });
}

HANGFUZZ_LOOP("poll-then-log-fixed", .about = "the loop waits instead of polling", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](const Work& last) {
    last.wait();
    return true;
  });
}

}  // namespace hangfuzz::scenarios::poll_then_log
