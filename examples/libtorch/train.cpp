// Trains a small convolutional network with data parallelism, loss scaling, evaluation and checkpoints.
//
//   hangfuzz-train fuzz train                          searches it for hangs, on simulated GPUs
//   hangfuzz-train real -n 4 --backend gloo train      trains it, on four processes
//   torchrun --nproc-per-node 8 --no-python hangfuzz-train real train      or on eight GPUs
#include <torch/torch.h>

#include <filesystem>
#include <fstream>
#include <hangfuzz/hangfuzz.hpp>
#include <hangfuzz/loop/torch/torch.hpp>
#include <iomanip>
#include <iostream>
#include <limits>
#include <string>

namespace {

namespace hf = hangfuzz;
namespace nn = torch::nn;

constexpr int classes = 4;
constexpr int batch_size = 16;

nn::Sequential make_network() {
  return nn::Sequential{nn::Conv2d{nn::Conv2dOptions{1, 8, 3}.padding(1).bias(false)},
                        nn::BatchNorm2d{8},
                        nn::SiLU{},
                        nn::Conv2d{nn::Conv2dOptions{8, 16, 3}.stride(2).padding(1).bias(false)},
                        nn::BatchNorm2d{16},
                        nn::SiLU{},
                        nn::Flatten{},
                        nn::Linear{16 * 4 * 4, classes}};
}

// Noisy copies of one 8 by 8 picture per class.
struct Pictures {
  Pictures(const torch::Tensor& originals, std::int64_t count, torch::Device device)
      : labels(torch::randint(classes, {count}).to(device)),
        pixels(originals.to(device).index({labels}) + 3 * torch::randn({count, 1, 8, 8}).to(device)) {}

  // A padding sampler wraps around.
  [[nodiscard]] torch::Tensor places(const hf::Batch& batch, const hf::Samples& samples) const {
    return (batch.sample + samples.stride * torch::arange(batch.size, labels.options())) % labels.size(0);
  }

  torch::Tensor labels;
  torch::Tensor pixels;
};

double mean_over_ranks(hf::Rank& rank, const torch::Tensor& value, hf::Site site = {}) {
  const hf::Buffer buffer = hf::libtorch::view(rank, value.detach().clone(), site);
  rank.world().all_reduce(buffer, hf::Reduction::avg, site);
  return buffer.item(site);
}

// Each rank takes its own part, through the network itself, since the parts differ in length.
double evaluate(hf::Rank& rank, nn::Sequential& network, const hf::Dataset& dataset, const Pictures& data) {
  const torch::NoGradGuard no_grad;
  network->eval();
  const hf::Samples part = dataset.shard(rank.id(), rank.world_size());
  torch::Tensor total = torch::zeros({}, data.pixels.options());
  for (const hf::Batch batch : hf::Loader{part, batch_size}) {
    const torch::Tensor places = data.places(batch, part);
    const torch::Tensor scores = network->forward(data.pixels.index({places}));
    total += nn::functional::cross_entropy(scores, data.labels.index({places})) * batch.size;
  }
  network->train();
  return mean_over_ranks(rank, total) * rank.world_size() / static_cast<double>(dataset.size());
}

void save(hf::Rank& rank, const nn::Sequential& network, const std::filesystem::path& file) {
  if (rank.id() == 0) torch::save(network, file.string());
  rank.world().barrier();
}

}  // namespace

HANGFUZZ_TORCH_LOOP("train", .about = "A LibTorch network with BatchNorm, loss scaling and checkpoints",
                    .ranks = {2, 4}, .runs = 30, .parameters = {{"epochs", "4"}, {"out", ".hangfuzz/train"}})
(hf::Rank& rank) {
  const torch::Device device = hf::libtorch::device(rank);
  const std::filesystem::path out = rank.parameter<std::string>("out");
  std::ofstream log;  // Open on rank 0 alone.
  if (rank.id() == 0) {
    std::filesystem::create_directories(out);
    log.open(out / "losses.txt");
    log << std::setprecision(9);
  }

  const hf::Dataset training{rank, "train", 384};
  const hf::Dataset validation{rank, "validation", 101};
  torch::manual_seed(0);  // The same data on every rank.
  const torch::Tensor originals = torch::randn({classes, 1, 8, 8});
  const Pictures training_data{originals, training.size(), device};
  const Pictures validation_data{originals, validation.size(), device};

  torch::manual_seed(1 + rank.id());  // Different weights, until Ddp broadcasts rank 0's.
  nn::Sequential network = make_network();
  network->to(device);
  hf::libtorch::Ddp ddp{rank, network, {.bucket_cap_mb = 0.002}};
  torch::optim::SGD sgd{network->parameters(), torch::optim::SGDOptions{0.01}.momentum(0.9)};
  hf::libtorch::Optimizer optimizer{rank, sgd};
  hf::GradScaler scaler{rank};
  save(rank, network, out / "initial.pt");

  const hf::DistributedSampler sampler{training, rank.world()};
  const auto epochs = rank.parameter("epochs");
  double best = std::numeric_limits<double>::infinity();
  for (std::int64_t epoch = 0; epoch < epochs; ++epoch) {
    for (const hf::Batch batch : hf::Loader{sampler, batch_size}) {
      const torch::Tensor places = training_data.places(batch, sampler);
      const torch::Tensor scores = ddp.forward(training_data.pixels.index({places}));
      const torch::Tensor loss = nn::functional::cross_entropy(scores, training_data.labels.index({places}));
      sgd.zero_grad();
      scaler.scale(loss).backward();
      scaler.step(optimizer);
      scaler.update();
      log << "train " << mean_over_ranks(rank, loss) << '\n';
    }

    // Every rank has the same number here, so all of them take the branch or none does.
    const double loss = evaluate(rank, network, validation, validation_data);
    if (loss < best) save(rank, network, out / "best.pt");
    best = std::min(best, loss);
    log << "validation " << loss << std::endl;
    if (rank.id() == 0) std::cout << "epoch " << epoch << ": validation loss " << loss << std::endl;
  }
}
