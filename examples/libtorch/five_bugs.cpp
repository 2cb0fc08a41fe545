// An ordinary LibTorch job with five ordinary bugs, one in each loop, and none in "classify". It never calls
// `vary`: the adapter knows where its data, losses and files can differ.
//
//   hangfuzz-train fuzz classify-stops-alone
//   hangfuzz-train real --backend gloo classify
#include <torch/torch.h>

#include <cmath>
#include <filesystem>
#include <hangfuzz/hangfuzz.hpp>
#include <hangfuzz/loop/torch/torch.hpp>
#include <iomanip>
#include <iostream>

namespace five_bugs {
namespace {

namespace hf = hangfuzz;
namespace nn = torch::nn;
namespace data = torch::data;

enum class Bug { none, stops_alone, skips_alone, uneven_stream, evaluates_through_ddp, resumes_on_rank0 };

constexpr std::int64_t classes = 4;
constexpr std::size_t batch_size = 8;
constexpr std::int64_t epochs = 4;
constexpr std::int64_t patience = 2;
constexpr const char* checkpoint = "ckpt/last.pt";

// A picture with one bright row, which is its class.
data::Example<> picture(std::size_t index) {
  const auto label = static_cast<std::int64_t>(index % classes);
  torch::Tensor pixels = (torch::arange(16.0) * static_cast<double>(index + 1)).sin().view({1, 4, 4});
  pixels.select(1, label) += 1;
  return {pixels, torch::tensor(label)};
}

struct Validation : data::Dataset<Validation> {
  data::Example<> get(std::size_t index) override { return picture(1'000'000 + index); }
  [[nodiscard]] std::optional<std::size_t> size() const override { return 30; }
};

// A rank's own shard, whose length it learns by coming to the end.
class Shard : public data::datasets::StatefulDataset<Shard> {
 public:
  explicit Shard(int rank) : first_(static_cast<std::size_t>(rank) * 1000) {}

  std::optional<std::vector<data::Example<>>> get_batch(std::size_t count) override {
    if (taken_ >= 3 * batch_size) return std::nullopt;
    std::vector<data::Example<>> batch;
    while (batch.size() < count) batch.push_back(picture(first_ + taken_++));
    return batch;
  }
  [[nodiscard]] std::optional<std::size_t> size() const override { return std::nullopt; }
  void reset() override { taken_ = 0; }
  void save(torch::serialize::OutputArchive& /*archive*/) const override {}
  void load(torch::serialize::InputArchive& /*archive*/) override {}

 private:
  std::size_t first_;
  std::size_t taken_ = 0;
};

struct Progress {
  std::int64_t epoch = 0;
  std::int64_t bad_epochs = 0;
  double best = INFINITY;
};

void save(const nn::Sequential& network, const Progress& progress) {
  torch::serialize::OutputArchive archive;
  network->save(archive);
  archive.write("epoch", progress.epoch);
  archive.write("bad_epochs", progress.bad_epochs);
  archive.write("best", progress.best);
  std::filesystem::create_directories("ckpt");
  archive.save_to(checkpoint);
}

Progress load(nn::Sequential& network, torch::Device device) {
  torch::serialize::InputArchive archive;
  archive.load_from(checkpoint, device);
  network->load(archive);
  const auto field = [&](const char* name) {
    c10::IValue value;
    archive.read(name, value);
    return value;
  };
  return {field("epoch").toInt(), field("bad_epochs").toInt(), field("best").toDouble()};
}

double mean(hf::Rank& rank, double value, hf::Site site = {}) {
  const hf::Buffer buffer = rank.buffer({value}, hf::DType::f64, {}, site);
  rank.world().all_reduce(buffer, hf::Reduction::avg, site);
  return buffer.item(site);
}

bool on_any_rank(hf::Rank& rank, bool here, hf::Site site = {}) { return mean(rank, here ? 1 : 0, site) > 0; }

void train(hf::Rank& rank, Bug bug) {
  const torch::Device device = hf::libtorch::device(rank);
  const data::transforms::Stack<> stack;
  auto batches =
      hf::libtorch::stream(rank, "train", data::make_data_loader(Shard{rank.id()}.map(stack), batch_size));
  auto held_out = hf::libtorch::dataset(rank, "validation", Validation{}).map(stack);
  const data::samplers::DistributedSequentialSampler own_part(held_out.size().value(), rank.world_size(),
                                                              rank.id());
  auto validation = data::make_data_loader(held_out, own_part, batch_size);

  torch::manual_seed(0);
  nn::Sequential network{nn::Conv2d{nn::Conv2dOptions{1, 4, 3}.padding(1)}, nn::BatchNorm2d{4}, nn::ReLU{},
                         nn::Flatten{}, nn::Linear{4 * 4 * 4, classes}};
  network->to(device);
  Progress progress;
  const bool may_resume = bug != Bug::resumes_on_rank0 || rank.id() == 0;
  if (may_resume && std::filesystem::exists(checkpoint)) progress = load(network, device);

  hf::libtorch::Ddp ddp{rank, network};
  torch::optim::SGD sgd{network->parameters(), 0.05};
  hf::libtorch::Optimizer optimizer{rank, sgd};
  hf::GradScaler scaler{rank};

  const auto validation_loss = [&](const auto& forward) {
    const torch::NoGradGuard no_grad;
    network->eval();
    double total = 0;
    for (const data::Example<>& batch : *validation) {
      const torch::Tensor scores = forward(batch.data.to(device));
      total += nn::functional::cross_entropy(scores, batch.target.to(device)).template item<double>();
    }
    network->train();
    return total;
  };

  while (progress.epoch < epochs && progress.bad_epochs < patience) {
    for (auto batch = batches->begin();; ++batch) {
      const bool has_ended = batch == batches->end();
      if (bug == Bug::uneven_stream ? has_ended : on_any_rank(rank, has_ended)) break;
      sgd.zero_grad();
      const torch::Tensor scores = ddp.forward(batch->data.to(device));
      const torch::Tensor loss = nn::functional::cross_entropy(scores, batch->target.to(device));
      const bool is_bad = !std::isfinite(loss.item<double>());
      if (bug == Bug::skips_alone ? is_bad : on_any_rank(rank, is_bad)) continue;
      scaler.scale(loss).backward();
      scaler.step(optimizer);
      scaler.update();
      if (rank.id() == 0) std::cout << "loss " << std::setprecision(9) << loss.item<double>() << std::endl;
    }

    double loss = 0;
    if (bug != Bug::evaluates_through_ddp) {
      loss = validation_loss([&](const torch::Tensor& pixels) { return network->forward(pixels); });
    } else if (rank.id() == 0) {
      loss = validation_loss([&](const torch::Tensor& pixels) { return ddp.forward(pixels); });
    }
    if (bug != Bug::stops_alone) loss = mean(rank, loss);
    progress = {progress.epoch + 1, loss < progress.best ? 0 : progress.bad_epochs + 1,
                std::min(progress.best, loss)};
    if (rank.id() == 0) save(network, progress);
    rank.world().barrier();
  }
  rank.world().barrier();
}

}  // namespace

HANGFUZZ_TORCH_LOOP("classify", .about = "The job with none of the five bugs", .runs = 50)
(hf::Rank& rank) { train(rank, Bug::none); }

HANGFUZZ_TORCH_LOOP("classify-stops-alone", .about = "Early stopping on a rank's own validation loss",
                    .runs = 50, .expect = hf::Verdict::mismatch)
(hf::Rank& rank) { train(rank, Bug::stops_alone); }

HANGFUZZ_TORCH_LOOP("classify-skips-alone", .about = "One rank skips a loss that is not finite", .runs = 50,
                    .expect = hf::Verdict::mismatch)
(hf::Rank& rank) { train(rank, Bug::skips_alone); }

HANGFUZZ_TORCH_LOOP("classify-uneven-stream", .about = "One rank's stream ends first", .runs = 50,
                    .expect = hf::Verdict::mismatch)
(hf::Rank& rank) { train(rank, Bug::uneven_stream); }

HANGFUZZ_TORCH_LOOP("classify-evaluates-through-ddp", .about = "Rank 0 alone evaluates through the wrapper",
                    .runs = 50, .expect = hf::Verdict::mismatch)
(hf::Rank& rank) { train(rank, Bug::evaluates_through_ddp); }

HANGFUZZ_TORCH_LOOP("classify-resumes-on-rank0", .about = "Only rank 0 loads the checkpoint", .runs = 50,
                    .expect = hf::Verdict::mismatch)
(hf::Rank& rank) { train(rank, Bug::resumes_on_rank0); }

}  // namespace five_bugs
