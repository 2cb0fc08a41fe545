// Section: training
// Symptom: A job that has survived many NaN losses freezes when two ranks get one in the same step.
// Cause: The ranks add up their votes to skip, and test the sum against 1. With two votes, only the voters
// skip.
// Fix: Skip when the sum is above 0.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::nan_vote_miscounted {

void train(Rank& rank, bool (*passes)(int votes)) {
  Model network{rank, {Linear{3, 4}, Linear{4, 2}, MaskedLoss{}}};
  Ddp model{network};
  Sgd optimizer{network};

  for (const Batch batch : even_loader(rank, 6)) {
    optimizer.zero_grad();
    Loss loss = model.forward(batch);
    const bool bad = !loss.is_finite();
    const Buffer votes = rank.buffer({bad ? 1.0 : 0.0}, DType::i32);
    rank.world().all_reduce(votes);
    if (bad || passes(votes.item<int>())) continue;
    loss.backward();
    optimizer.step();
  }
  rank.world().barrier();
}

HANGFUZZ_LOOP("nan-vote-miscounted", .about = "a vote to skip fails when two ranks cast it", .ranks = {4},
              .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](int votes) { return votes == 1; });
}

HANGFUZZ_LOOP("nan-vote-miscounted-fixed", .about = "any number of votes makes all ranks skip", .ranks = {4})
(Rank& rank) {
  train(rank, [](int votes) { return votes > 0; });
}

}  // namespace hangfuzz::scenarios::nan_vote_miscounted
