// A training loop that stops early when its validation loss no longer improves: once with a bug that a
// plain run does not show, and once without it.
#include <hangfuzz/hangfuzz.hpp>

namespace {

using hangfuzz::Rank;

void train_epoch(hangfuzz::Ddp& model, hangfuzz::Sgd& optimizer, const hangfuzz::Loader& loader) {
  for (const hangfuzz::Batch batch : loader) {
    optimizer.zero_grad();
    model.forward(batch).backward();
    optimizer.step();
  }
}

// Each rank validates on its own shard, so the result may differ by rank. That is all that `vary` says.
double validate(Rank& rank, int epoch) { return rank.vary("validation.loss", 1.0 / (epoch + 1), 0.0, 2.0); }

double mean_over_ranks(Rank& rank, double value) {
  const hangfuzz::Buffer mean = rank.buffer({value});
  rank.world().all_reduce(mean, hangfuzz::Reduction::avg);
  return mean.item();
}

void train(Rank& rank, bool agree_on_the_loss) {
  hangfuzz::Model network{rank, {hangfuzz::Linear{16, 32}, hangfuzz::BatchNorm{32}, hangfuzz::Linear{32, 2}}};
  hangfuzz::Ddp model{network};
  hangfuzz::Sgd optimizer{network};
  const hangfuzz::Dataset data{rank, "train", 256};
  const hangfuzz::Loader loader{hangfuzz::DistributedSampler{data, rank.world()}, 16};

  double best = 10;
  for (int epoch = 0; epoch < rank.parameter<int>("epochs"); ++epoch) {
    train_epoch(model, optimizer, loader);
    double loss = validate(rank, epoch);
    if (agree_on_the_loss) loss = mean_over_ranks(rank, loss);
    if (loss >= best) break;
    best = loss;
  }
  rank.world().barrier();
}

}  // namespace

HANGFUZZ_LOOP("early-stopping", .about = "each rank decides on its own loss", .ranks = {2, 4},
              .expect = hangfuzz::Verdict::mismatch, .parameters = {{"epochs", "4"}})
(Rank& rank) { train(rank, false); }

HANGFUZZ_LOOP("early-stopping-fixed", .about = "all ranks decide on the mean loss", .ranks = {2, 4},
              .parameters = {{"epochs", "4"}})
(Rank& rank) { train(rank, true); }
