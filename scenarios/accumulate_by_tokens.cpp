// Section: end of an epoch
// Symptom: With gradient accumulation on, the job freezes at the end of an epoch, or its replicas drift
// apart.
// Cause: A rank steps once it has seen enough tokens of its own. Batches differ in length, so the ranks leave
// `no_sync` at different batches.
// Fix: Count batches, which are the same on all ranks.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::accumulate_by_tokens {

constexpr Point batch_tokens{.name = "batch.tokens",
                             .story = "rank {rank}'s batch {occurrence} has {value} tokens"};

void train(Rank& rank, const std::function<bool(const Batch&, int tokens)>& steps_after) {
  Model network = plain_network(rank);
  Ddp model{network};
  Sgd optimizer{network};

  int tokens = 0;
  for (const Batch batch : even_loader(rank, 4)) {
    tokens += rank.vary(batch_tokens, 512, 256, 1024);
    const bool steps = steps_after(batch, tokens);
    const Ddp::NoSync accumulating = model.no_sync(!steps);
    model.forward(batch).backward();
    if (!steps) continue;
    optimizer.step();
    optimizer.zero_grad();
    tokens = 0;
  }
  rank.world().barrier();
}

HANGFUZZ_LOOP("accumulate-by-tokens", .about = "ranks end an accumulation at different batches",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](const Batch& batch, int tokens) { return tokens >= 1024 || batch.last; });
}

HANGFUZZ_LOOP("accumulate-by-tokens-fixed", .about = "accumulation counts batches", .ranks = {2, 4})
(Rank& rank) {
  const Accumulation accumulation{2};
  train(rank, [&](const Batch& batch, int) { return accumulation.steps_after(batch); });
}

}  // namespace hangfuzz::scenarios::accumulate_by_tokens
