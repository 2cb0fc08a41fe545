// Section: training
// Symptom: A job that recovers from out-of-memory errors and from NaN losses freezes when both strike in one
// step.
// Cause: The ranks agree on the worst status, but one that ran out of memory starts the collective clean-up
// on its own status. A NaN elsewhere outranks it, so it is alone there.
// Fix: Act on the agreed status only.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::oom_meets_nan {

enum class Status : std::uint8_t { fine, out_of_memory, not_finite };

Status try_backward(Model& model, const Batch& batch) {
  try {
    Loss loss = model.forward(batch);
    if (!loss.is_finite()) return Status::not_finite;
    loss.backward();
    return Status::fine;
  } catch (const OutOfMemory&) {
    return Status::out_of_memory;
  }
}

void train(Rank& rank, bool (*frees_memory)(Status own, Status worst)) {
  Model model{rank, {Linear{3, 4}, Attention{}, Linear{4, 2}, MaskedLoss{}}};
  model.declare_replicated(rank.world());
  Sgd optimizer{model};

  for (const Batch batch : even_loader(rank, 6)) {
    optimizer.zero_grad();
    const Status own = try_backward(model, batch);
    const Buffer agreed = rank.buffer({static_cast<double>(own)}, DType::i32);
    rank.world().all_reduce(agreed, Reduction::max);
    const auto worst = static_cast<Status>(agreed.item<int>());
    if (frees_memory(own, worst)) rank.world().barrier();
    if (worst != Status::fine) continue;
    average_gradients(model, rank.world());
    optimizer.step();
  }
  [[maybe_unused]] const double logged = mean_over_ranks(rank, 1);
}

HANGFUZZ_LOOP("oom-meets-nan", .about = "two recovery paths disagree when both are needed", .ranks = {2},
              .expect = Verdict::mismatch)
(Rank& rank) {
  train(rank, [](Status own, Status worst) {
    return own == Status::out_of_memory || worst == Status::out_of_memory;
  });
}

HANGFUZZ_LOOP("oom-meets-nan-fixed", .about = "all ranks act on the agreed status", .ranks = {2})
(Rank& rank) {
  train(rank, [](Status, Status worst) { return worst == Status::out_of_memory; });
}

}  // namespace hangfuzz::scenarios::oom_meets_nan
