// Section: training
// Symptom: A mixture of experts freezes in forward, at a step that differs from run to run.
// Cause: Each expert is its own FSDP unit. A rank skips an expert that got none of its tokens, and with it
// that expert's all-gather and reduce-scatter.
// Fix: Run every expert, if need be on no tokens.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::fsdp_idle_expert {

constexpr int experts = 2;

void train(Rank& rank, bool (*runs_expert)(std::int64_t tokens)) {
  Model network{rank, {Linear{3, 4}, Linear{4, 4}, Linear{4, 4}}};  // The gate, then the experts.
  Fsdp model{network, {.root_layers = {0}}};
  Sgd optimizer{network};

  for (const Batch batch : even_loader(rank, 3)) {
    const std::vector<std::int64_t> tokens = route_tokens(rank, batch, experts);
    ForwardOptions route;
    for (std::size_t expert = 0; expert < tokens.size(); ++expert) {
      if (!runs_expert(tokens[expert])) route.skip.push_back(1 + expert);
    }
    optimizer.zero_grad();
    model.forward(batch, route).backward();
    optimizer.step();
  }
}

HANGFUZZ_LOOP("fsdp-idle-expert", .about = "a rank skips a sharded expert that got no tokens",
              .ranks = {2, 4}, .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](std::int64_t tokens) { return tokens > 0; });
}

HANGFUZZ_LOOP("fsdp-idle-expert-fixed", .about = "every expert runs on every rank", .ranks = {2, 4})
(Rank& rank) {
  train(rank, [](std::int64_t) { return true; });
}

}  // namespace hangfuzz::scenarios::fsdp_idle_expert
