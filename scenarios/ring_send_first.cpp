// Section: start-up
// Symptom: Every rank freezes in its first send.
// Cause: Each rank makes a blocking send to its right neighbour before it receives from its left, so no
// receive is ever posted.
// Fix: Post the send and the receive as one batch.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::ring_send_first {

constexpr std::int64_t block_elements = 2 << 20;

void ring_attention(Rank& rank, void (*rotate)(const Group&, const P2POp& send, const P2POp& recv)) {
  const int size = rank.world_size();
  const P2POp send = P2POp::send(rank.shape_only(block_elements), (rank.id() + 1) % size);
  const P2POp recv = P2POp::recv(rank.shape_only(block_elements), (rank.id() + size - 1) % size);
  rank.world().barrier();
  for (int hop = 1; hop < size; ++hop) rotate(rank.world(), send, recv);
  rank.synchronize();
}

void one_by_one(const Group& ring, const P2POp& send, const P2POp& recv) {
  ring.send(send.buffer, send.peer);
  ring.recv(recv.buffer, recv.peer);
}

void together(const Group& ring, const P2POp& send, const P2POp& recv) { ring.batch({send, recv}); }

HANGFUZZ_LOOP("ring-send-first", .about = "all ranks of a ring send before they receive", .ranks = {3, 4},
              .expect = Verdict::hang)
(Rank& rank) { ring_attention(rank, one_by_one); }

HANGFUZZ_LOOP("ring-send-first-fixed", .about = "the send and the receive go in one batch", .ranks = {3, 4})
(Rank& rank) { ring_attention(rank, together); }

}  // namespace hangfuzz::scenarios::ring_send_first
