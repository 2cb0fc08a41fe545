// Section: error
// Symptom: One rank raises an error about an unfinished reduction, and the others freeze in backward.
// Cause: A batch without boxes leaves the box head without gradients on one rank. Its bucket is never sent,
// and its next forward raises.
// Fix: Set `find_unused_parameters`.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::unused_head {

constexpr std::size_t box_head = 2;
constexpr Point no_boxes{.name = "batch.no_boxes", .story = "rank {rank}'s batch {occurrence} has no boxes"};

void train(Rank& rank, const DdpOptions& options) {
  Model network{rank, {Linear{3, 4}, Linear{4, 2}, Linear{4, 4}}};
  Ddp model{network, options};
  Sgd optimizer{network};

  for (const Batch batch : even_loader(rank, 4)) {
    ForwardOptions heads;
    if (rank.vary(no_boxes, false)) heads.skip = {box_head};
    optimizer.zero_grad();
    model.forward(batch, heads).backward();
    optimizer.step();
  }
}

HANGFUZZ_LOOP("unused-head", .about = "a batch leaves one head without gradients", .ranks = {2, 4},
              .expect = Verdict::crash)
(Rank& rank) { train(rank, {}); }

HANGFUZZ_LOOP("unused-head-fixed", .about = "DDP looks for unused parameters", .ranks = {2, 4})
(Rank& rank) { train(rank, {.find_unused_parameters = true}); }

}  // namespace hangfuzz::scenarios::unused_head
