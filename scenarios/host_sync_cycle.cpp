// Section: start-up
// Symptom: A job that ran well freezes as soon as rank 0 times its steps.
// Cause: Rank 0 synchronises its GPU before it publishes the next shard. The GPU waits for an all-reduce that
// the others launch only once they have that shard.
// Fix: Publish before blocking the host.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::host_sync_cycle {

void train(Rank& rank, void (*lead)(Rank&, const std::string& key)) {
  const Buffer gradients = rank.shape_only(1024);
  rank.world().barrier();

  for (int step = 0; step < 2; ++step) {
    const std::string next_shard = "shard " + std::to_string(step + 1);
    if (rank.id() != 0) rank.store().get(next_shard);  // To fetch it while the GPU works.
    const Work reduced = rank.world().async().all_reduce(gradients);
    if (rank.id() == 0) lead(rank, next_shard);
    reduced.wait();
  }
}

void time_then_publish(Rank& rank, const std::string& key) {
  rank.synchronize();
  rank.store().set(key, "path");
}

void publish_then_time(Rank& rank, const std::string& key) {
  rank.store().set(key, "path");
  rank.synchronize();
}

HANGFUZZ_LOOP("host-sync-cycle", .about = "a cycle runs through a host synchronisation", .ranks = {2, 4},
              .expect = Verdict::hang)
(Rank& rank) { train(rank, time_then_publish); }

HANGFUZZ_LOOP("host-sync-cycle-fixed", .about = "rank 0 publishes before it synchronises", .ranks = {2, 4})
(Rank& rank) { train(rank, publish_then_time); }

}  // namespace hangfuzz::scenarios::host_sync_cycle
