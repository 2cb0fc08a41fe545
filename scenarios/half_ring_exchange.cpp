// Section: start-up
// Symptom: The job runs on 2, 4 and 8 GPUs, and freezes in its first step on 3.
// Cause: Each rank sends to and receives from the rank half way round the ring. That is mutual only for an
// even number of ranks.
// Fix: Receive from the rank that sends to this one.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::half_ring_exchange {

void swap_negatives(Rank& rank, int destination, int source) {
  const Buffer own = rank.buffer({1, 2, 3, 4});
  const Buffer theirs = rank.zeros(4);
  rank.world().barrier();
  for (int step = 0; step < 2; ++step) {
    rank.world().batch({P2POp::send(own, destination), P2POp::recv(theirs, source)});
    own.add(theirs, 0.5);
  }
  rank.synchronize();
}

HANGFUZZ_LOOP("half-ring-exchange", .about = "partners are mutual only at even rank counts",
              .ranks = {2, 3, 4}, .expect = Verdict::hang)
(Rank& rank) {
  const int partner = (rank.id() + (rank.world_size() / 2)) % rank.world_size();
  swap_negatives(rank, partner, partner);
}

HANGFUZZ_LOOP("half-ring-exchange-fixed", .about = "each rank receives from its real sender",
              .ranks = {2, 3, 4})
(Rank& rank) {
  const int size = rank.world_size();
  swap_negatives(rank, (rank.id() + (size / 2)) % size, (rank.id() + size - (size / 2)) % size);
}

}  // namespace hangfuzz::scenarios::half_ring_exchange
