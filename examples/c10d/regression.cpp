// A program that was written against c10d's ProcessGroup, Store and Reducer. Only the loops at the end know
// of hangfuzz: they stand where its main() made a TCPStore and a ProcessGroupNCCL.
//
//   hangfuzz-train fuzz c10d-regression
//   hangfuzz-train real --backend gloo c10d-regression-fixed
#include <torch/torch.h>

#include <hangfuzz/loop/torch/c10d.hpp>
#include <iomanip>
#include <iostream>
#include <torch/csrc/distributed/c10d/reducer.hpp>

namespace regression {
namespace {

using Group = c10::intrusive_ptr<c10d::ProcessGroup>;

void train(const Group& group, c10d::Store& store, torch::Device device, bool reports_together) {
  if (group->getRank() == 0) store.set("seed", std::string{"7"});
  torch::manual_seed(std::stoi(store.get_to_str("seed")) + group->getRank());
  torch::nn::Sequential network{torch::nn::Linear{8, 16}, torch::nn::Tanh{}, torch::nn::Linear{16, 1}};
  network->to(device);
  for (const torch::Tensor& parameter : network->parameters()) {
    std::vector tensors{parameter.detach()};
    group->broadcast(tensors)->wait();
  }
  constexpr std::int64_t bucket_bytes = c10d::kDefaultBucketBytesCap;
  c10d::Reducer reducer{network->parameters(), {{3, 2, 1, 0}}, group, {}, bucket_bytes, false, false, {},
                        bucket_bytes,          false,          false, {}};
  torch::optim::SGD sgd{network->parameters(), 0.1};

  for (int step = 0; step < 10; ++step) {
    const torch::Tensor inputs = torch::randn({32, 8}).to(device);
    reducer.prepare_for_forward();
    const torch::Tensor loss = torch::mse_loss(network->forward(inputs), inputs.mean(1, true));
    reducer.prepare_for_backward({});
    sgd.zero_grad();
    loss.backward();
    sgd.step();
    if (group->getRank() == 0)
      std::cout << "loss " << std::setprecision(9) << loss.item<double>() << std::endl;

    // The bug: only a rank whose own loss has spiked asks for the worst one.
    if (reports_together || loss.item<double>() > 5) {
      std::vector worst{loss.detach().clone()};
      group->allreduce(worst, {.reduceOp = c10d::ReduceOp::MAX})->wait();
      if (worst[0].item<double>() > 5) std::cout << "a loss spiked at step " << step << std::endl;
    }
  }
  group->barrier()->wait();
}

void start(hangfuzz::Rank& rank, bool fixed) {
  namespace libtorch = hangfuzz::libtorch;
  train(libtorch::process_group(rank), *libtorch::store(rank), libtorch::device(rank), fixed);
}

}  // namespace

HANGFUZZ_TORCH_LOOP("c10d-regression", .about = "A c10d program that reduces only where a loss has spiked",
                    .runs = 50, .expect = hangfuzz::Verdict::mismatch)
(hangfuzz::Rank& rank) { start(rank, false); }

HANGFUZZ_TORCH_LOOP("c10d-regression-fixed", .about = "The same, reducing at every step", .runs = 50)
(hangfuzz::Rank& rank) { start(rank, true); }

}  // namespace regression
