#include "hangfuzz/loop/torch/torch.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/cuda.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "hangfuzz/loop/blocks/buckets.hpp"
#include "hangfuzz/loop/torch/operators.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::libtorch {
namespace {

using hangfuzz::detail::Relay;

bool is_on_gpus(const Rank& rank) {
  if (rank.driver().is_simulated() && dynamic_cast<Relay*>(&rank.driver()) == nullptr) {
    throw BadInput{"a loop that uses LibTorch must be defined with HANGFUZZ_TORCH_LOOP"};
  }
  return rank.has_gpus();
}

DType dtype_of(const torch::Tensor& tensor, const Site& site) {
  static const std::map<at::ScalarType, DType> known{{at::kHalf, DType::f16},  {at::kBFloat16, DType::bf16},
                                                     {at::kFloat, DType::f32}, {at::kDouble, DType::f64},
                                                     {at::kChar, DType::i8},   {at::kByte, DType::u8},
                                                     {at::kShort, DType::i16}, {at::kInt, DType::i32},
                                                     {at::kLong, DType::i64},  {at::kBool, DType::boolean}};
  const auto found = known.find(tensor.scalar_type());
  if (found != known.end()) return found->second;
  throw Unsupported{std::string{"a buffer cannot hold "} + c10::toString(tensor.scalar_type()), site};
}

// Without GPUs, a CPU tensor stands for one on the current device.
Device device_of(const Rank& rank, const torch::Tensor& tensor, const Site& site) {
  if (tensor.device() == device(rank)) return rank.current_device();
  if (tensor.is_cpu()) return Device::host();
  if (tensor.is_cuda() && is_on_gpus(rank)) return Device::gpu(tensor.get_device());
  throw RankError{"view: the tensor is on " + tensor.device().str() + "; put it on libtorch::device(rank)",
                  site};
}

class OwnGenerator final : public hangfuzz::detail::ProcessState {
 public:
  // A process starts with a random seed. A simulated one must not, but ranks must still differ.
  explicit OwnGenerator(int rank)
      : state_(at::detail::createCPUGenerator(c10::default_rng_seed_val + rank).get_state()) {}

  void restore() override { generator_.set_state(state_); }
  void save() override { state_ = generator_.get_state(); }

 private:
  at::Generator generator_ = at::detail::getDefaultCPUGenerator();
  at::Tensor state_;
};

class GradientHook final : public torch::autograd::PostAccumulateGradHook {
 public:
  explicit GradientHook(std::function<void()> notify) : notify_(std::move(notify)) {}
  void operator()(const torch::Tensor& /*parameter*/) override { notify_(); }

 private:
  std::function<void()> notify_;
};

Grad grad_mode() { return torch::GradMode::is_enabled() ? Grad::enabled : Grad::disabled; }

}  // namespace

torch::Device device(const Rank& rank) {
  const int index = rank.current_device().index;
  if (!is_on_gpus(rank) || index == host_device) return torch::kCPU;
  const int gpus = static_cast<int>(torch::cuda::device_count());
  if (gpus == 0) throw Unsupported{"the nccl back end needs a GPU, and this LibTorch sees none"};
  return {torch::kCUDA, static_cast<torch::DeviceIndex>(index % gpus)};  // As the back end shares them out.
}

Buffer view(const Rank& rank, const torch::Tensor& tensor, Site site) {
  if (!tensor.defined()) throw RankError{"view: the tensor is undefined", site};
  if (tensor.layout() != torch::kStrided) throw Unsupported{"a buffer cannot view a sparse tensor", site};
  if (!tensor.is_contiguous() && !tensor.is_contiguous(tensor.suggest_memory_format())) {
    throw RankError{"view: the tensor is not contiguous", site};
  }
  if (auto* watch = detail::OperatorWatch::current()) watch->forwards().end_effect();
  const Device place = device_of(rank, tensor, site);
  return rank.view(tensor.data_ptr(), tensor.numel(), dtype_of(tensor, site), place,
                   std::make_shared<c10::Storage>(tensor.storage()));
}

std::vector<torch::Tensor> Optimizer::gradients() const {
  std::vector<torch::Tensor> gradients;
  for (const auto& group : optimizer_->param_groups()) {
    for (const torch::Tensor& parameter : group.params()) {
      if (parameter.grad().defined()) gradients.push_back(parameter.grad());
    }
  }
  return gradients;
}

void Optimizer::scale_gradients(double factor, const Site& /*site*/) {
  const torch::NoGradGuard no_grad;
  if (const auto all = gradients(); !all.empty()) at::_foreach_mul_(all, factor);
}

bool Optimizer::gradients_finite(const Site& site) {
  std::vector<torch::Tensor> verdicts = gradients();
  for (torch::Tensor& gradient : verdicts) gradient = gradient.isfinite().all().to(device(*rank_));
  return verdicts.empty() || view(*rank_, at::stack(verdicts).all(), site).item<bool>(site);
}

void Optimizer::apply(const Site& /*site*/) { optimizer_->step(); }

namespace detail {

void run(Rank& rank, void (*body)(Rank&)) {
  hangfuzz::detail::Driver& driver = rank.driver();
  // As torchrun does, since the ranks share the machine's cores.
  if (rank.local_size() > 1 && std::getenv("OMP_NUM_THREADS") == nullptr && at::get_num_threads() > 1) {
    at::set_num_threads(1);
  }
  const auto watched = [body](Rank& own) {
    OperatorWatch watch{own, dynamic_cast<Relay*>(&own.driver())};
    body(own);
  };
  if (!driver.is_simulated()) return driver.planned().empty() ? body(rank) : watched(rank);

  OwnGenerator generator{rank.id()};
  Relay relay{driver, generator};
  const Loop loop{.options = {.selects_device = rank.current_device() != rank.local_device()},
                  .body = watched};
  relay.run([&] {
    at::init_num_threads();
    hangfuzz::detail::run_rank(loop, relay, rank.parameters());
  });
}

HookedDdp::HookedDdp(Rank& rank, torch::nn::Module& module, const DdpOptions& options, const Site& site)
    : rank_(&rank), find_unused_(options.find_unused_parameters), forward_site_(site) {
  std::vector<Parameter> trained;
  std::vector<Buffer> frozen;
  for (const auto& named : module.named_parameters()) {
    const torch::Tensor& tensor = named.value();
    const Buffer value = view(rank, tensor, site);
    if (!tensor.requires_grad()) {
      frozen.push_back(value);
      continue;
    }
    // A shared weight has several names.
    if (std::ranges::any_of(parameters_, [&](const torch::Tensor& known) { return known.is_same(tensor); }))
      continue;
    if (torch::autograd::impl::post_acc_grad_hooks(tensor)) {
      throw RankError{"Ddp: '" + named.key() + "' is in another Ddp already", site};
    }
    parameters_.push_back(tensor);
    // Autograd makes a new gradient at each backward, and the first one takes this buffer's place.
    trained.push_back({named.key(), value, rank.zeros(value.count(), value.dtype(), value.device(), site),
                       tensor.sizes().vec()});
  }
  std::vector<Buffer> buffers;
  for (const torch::Tensor& buffer : module.buffers()) buffers.push_back(view(rank, buffer, site));

  block_ = std::make_unique<hangfuzz::Ddp>(rank, trained, std::move(buffers), options, site);
  if (options.init_sync) {
    const Group group = options.group.value_or(rank.world());
    hangfuzz::detail::broadcast_coalesced(rank, group, frozen, group.global_rank(0),
                                          site.via(origin::ddp_init));
  }
  ready_.resize(parameters_.size());
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    torch::autograd::impl::set_post_acc_grad_hooks(
        parameters_[index], std::make_unique<GradientHook>([this, index] { gradient_ready(index); }));
  }
}

HookedDdp::~HookedDdp() {
  for (const torch::Tensor& parameter : parameters_)
    torch::autograd::impl::set_post_acc_grad_hooks(parameter, nullptr);
}

void HookedDdp::before_forward(const Site& site) { block_->before_forward(grad_mode(), site); }

void HookedDdp::after_forward(const Site& site) {
  if (grad_mode() == Grad::enabled) forward_site_ = site;
  block_->after_forward(grad_mode());
}

void HookedDdp::gradient_ready(std::size_t parameter) {
  const int backward = torch::autograd::get_current_graph_task_id();
  if (std::exchange(backward_id_, backward) != backward) {
    torch::autograd::Engine::get_default_engine().queue_callback([this] { after_backward(); });
  }
  ready_[parameter] = true;
  block_->gradient_ready(parameter, view(*rank_, parameters_[parameter].grad(), forward_site_),
                         forward_site_);
}

void HookedDdp::after_backward() {
  for (std::size_t index = 0; find_unused_ && index < parameters_.size(); ++index) {
    if (ready_[index]) continue;
    // Another rank may have used it, and then the average needs a place.
    torch::Tensor& gradient = parameters_[index].mutable_grad();
    if (!gradient.defined()) gradient = at::zeros_like(parameters_[index]);
    block_->gradient_ready(index, view(*rank_, gradient, forward_site_), forward_site_);
  }
  ready_.assign(ready_.size(), false);
  block_->after_backward(forward_site_);
}

}  // namespace detail
}  // namespace hangfuzz::libtorch
