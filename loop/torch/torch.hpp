// Public: LibTorch's tensors, modules and optimizers in a loop. Link hangfuzz::torch.
//
// The search varies a module at its first trained layer: `nan` and `value` in a pass with gradients, `eval`
// in one without, and `oom`, a c10::OutOfMemoryError, in any. Ranks that give that layer the same batch get
// the same variation. data.hpp adds `data` and `stream`, and hangfuzz::GradScaler adds `amp`.
//
// Operators are watched only in the simulator and in `replay --real`. Their lines come from the stack, so
// your code is compiled with -g1 unless it is a Debug or RelWithDebInfo build. On real NCCL, calls are
// ordered against LibTorch's current stream. With find_unused_parameters, a parameter that no rank used gets
// a gradient of zeros, where PyTorch leaves none.
#pragma once

#include <torch/nn/module.h>
#include <torch/optim/optimizer.h>

#include <memory>
#include <utility>
#include <vector>

#include "hangfuzz/loop/blocks/ddp.hpp"
#include "hangfuzz/loop/blocks/optimizer.hpp"
#include "hangfuzz/loop/loop.hpp"
#include "hangfuzz/loop/torch/data.hpp"

namespace hangfuzz::libtorch {

// Where this rank's tensors belong: its current GPU on real NCCL, and otherwise the CPU.
torch::Device device(const Rank& rank);

// The tensor's own memory, without a copy. It must be contiguous. Use view(rank, t).item() in place of
// t.item(), and a real job's watchdog knows that the host blocks there.
Buffer view(const Rank& rank, const torch::Tensor& tensor, Site site = {});

// Lets hangfuzz::GradScaler unscale, check and step a LibTorch optimizer.
class Optimizer final : public hangfuzz::Optimizer {
 public:
  Optimizer(const Rank& rank, torch::optim::Optimizer& optimizer) : rank_(&rank), optimizer_(&optimizer) {}

  void scale_gradients(double factor, const Site& site) override;
  bool gradients_finite(const Site& site) override;

 private:
  void apply(const Site& site) override;
  [[nodiscard]] std::vector<torch::Tensor> gradients() const;

  const Rank* rank_;
  torch::optim::Optimizer* optimizer_;
};

namespace detail {

void run(Rank& rank, void (*body)(Rank&));

// Drives a hangfuzz::Ddp from autograd's hooks.
class HookedDdp {
 public:
  HookedDdp(Rank& rank, torch::nn::Module& module, const DdpOptions& options, const Site& site);
  HookedDdp(const HookedDdp&) = delete;
  HookedDdp& operator=(const HookedDdp&) = delete;
  ~HookedDdp();

  // For a forward of any other form: ddp.run([&] { return net->forward(image, mask); }).
  template <class Forward>
  auto run(Forward&& forward, Site site = {}) {
    before_forward(site);
    auto output = std::forward<Forward>(forward)();
    after_forward(site);
    return output;
  }
  hangfuzz::Ddp::NoSync no_sync(bool active = true) { return block_->no_sync(active); }
  // For hangfuzz::Join.
  [[nodiscard]] Joinable& joinable() { return *block_; }

 private:
  void before_forward(const Site& site);
  void after_forward(const Site& site);
  void gradient_ready(std::size_t parameter);
  void after_backward();

  Rank* rank_;
  bool find_unused_;
  std::vector<torch::Tensor> parameters_;  // Those that are trained.
  std::vector<bool> ready_;
  std::unique_ptr<hangfuzz::Ddp> block_;
  Site forward_site_;  // backward() has no line of its own to give.
  int backward_id_ = -1;
};

}  // namespace detail

// DistributedDataParallel for a module that is already on device(rank). backward() reduces the gradients, a
// bucket at a time as they are made.
template <class Module>
class Ddp final : public detail::HookedDdp {
 public:
  Ddp(Rank& rank, Module module, const DdpOptions& options = {}, Site site = {})
      : HookedDdp(rank, *module, options, site), module_(std::move(module)) {}

  auto forward(const torch::Tensor& input, Site site = {}) {
    return run([&] { return module_->forward(input); }, site);
  }
  // A forward through this makes none of Ddp's calls.
  [[nodiscard]] Module& module() { return module_; }

 private:
  Module module_;  // A torch::nn::ModuleHolder, or a std::shared_ptr.
};

}  // namespace hangfuzz::libtorch

// HANGFUZZ_LOOP for a loop that uses LibTorch. Each simulated rank gets its own grad mode, autograd queue and
// random generator, as a process would have.
#define HANGFUZZ_TORCH_LOOP(name, ...) HANGFUZZ_DETAIL_TORCH_LOOP(__COUNTER__, name, __VA_ARGS__)
#define HANGFUZZ_DETAIL_TORCH_LOOP(id, name, ...) HANGFUZZ_DETAIL_NUMBERED_TORCH_LOOP(id, name, __VA_ARGS__)
#define HANGFUZZ_DETAIL_NUMBERED_TORCH_LOOP(id, name, ...)              \
  static void hangfuzz_torch_loop_##id(::hangfuzz::Rank&);              \
  HANGFUZZ_LOOP(name, __VA_ARGS__)(::hangfuzz::Rank & rank) {           \
    ::hangfuzz::libtorch::detail::run(rank, &hangfuzz_torch_loop_##id); \
  }                                                                     \
  static void hangfuzz_torch_loop_##id
