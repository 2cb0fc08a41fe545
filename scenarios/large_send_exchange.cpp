// Section: training
// Symptom: An exchange between two ranks passes every test, and freezes once the sequences are long.
// Cause: Both ranks send before they receive. Once an earlier message has connected that direction, NCCL
// buffers a small one, so the send ends; a large one must wait for its receive.
// Fix: Let one rank send first and the other receive first.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::large_send_exchange {

constexpr std::int64_t hidden = 256;
constexpr Point sequence_length{.name = "sequence.length",
                                .scope = Scope::shared,
                                .story = "the sequences of step {occurrence} have {value} tokens"};

// Without this, the first send would hang at any size.
void greet(Rank& rank, int partner) {
  const Buffer greeting = rank.shape_only(1);
  if (rank.id() < partner) rank.world().send(greeting, partner);
  rank.world().recv(greeting, partner);
  if (rank.id() > partner) rank.world().send(greeting, partner);
}

void exchange_halves(Rank& rank, bool sends_first) {
  const int partner = rank.id() ^ 1;
  if (partner == rank.world_size()) return;
  greet(rank, partner);
  for (int step = 0; step < 2; ++step) {
    const std::int64_t elements = hidden * rank.vary(sequence_length, 16, 1, 8192);
    const Buffer own = rank.shape_only(elements);
    const Buffer theirs = rank.shape_only(elements);
    if (sends_first) rank.world().send(own, partner);
    rank.world().recv(theirs, partner);
    if (!sends_first) rank.world().send(own, partner);
  }
  rank.synchronize();
}

HANGFUZZ_LOOP("large-send-exchange", .about = "sends that pass while small and hang when large",
              .ranks = {2, 4}, .expect = Verdict::hang)
(Rank& rank) { exchange_halves(rank, true); }

HANGFUZZ_LOOP("large-send-exchange-fixed", .about = "one rank of each pair receives first", .ranks = {2, 4})
(Rank& rank) { exchange_halves(rank, rank.id() % 2 == 0); }

}  // namespace hangfuzz::scenarios::large_send_exchange
