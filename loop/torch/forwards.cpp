#include "hangfuzz/loop/torch/forwards.hpp"

#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>

#include "hangfuzz/loop/torch/user_lines.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::libtorch::detail {
namespace {

constexpr Point loss_not_finite{
    .name = "loss.nan", .kind = "nan", .story = "rank {rank}'s loss is not finite at step {occurrence}"};
constexpr Point hard_batch{.name = "loss.spike",
                           .kind = "value",
                           .story = "rank {rank}'s batch gives a much higher loss at step {occurrence}"};
constexpr Point worse_evaluation{
    .name = "eval.worse",
    .kind = "eval",
    .story = "rank {rank}'s own data scores worse from evaluation {occurrence} on",
    .assumption = "the ranks evaluate on different samples, and not on the same ones in another order"};
constexpr Point out_of_memory{.name = "forward.oom",
                              .kind = "oom",
                              .story = "rank {rank} runs out of memory in forward pass {occurrence}"};

constexpr double spike_noise = 30;

// Each evaluation is clearly worse than the last, as far as fp16 has room.
double worsening_noise(int times) { return times == 0 ? 0 : 10 * std::pow(3, std::min(times - 1, 5)); }

// Null unless the tensor is a trained weight, or a view of one.
const void* weight_in(const at::Tensor& tensor) {
  const at::TensorBase& whole = tensor.is_view() ? tensor._base() : tensor;
  return whole.requires_grad() && whole.is_leaf() ? whole.unsafeGetTensorImpl() : nullptr;
}

bool makes_new_tensor(const c10::FunctionSchema& schema) {
  if (schema.returns().empty() || schema.is_mutable()) return false;
  const c10::Argument& first = schema.returns().front();
  return first.type()->kind() == c10::TypeKind::TensorType && first.alias_info() == nullptr;
}

std::uint64_t digest_of(std::span<const at::Tensor> tensors) {
  std::uint64_t digest = 0;
  for (const at::Tensor& tensor : tensors) {
    const at::Tensor plain = tensor.cpu().contiguous();
    const std::string_view bytes{static_cast<const char*>(plain.const_data_ptr()), plain.nbytes()};
    digest = mix(digest, std::hash<std::string_view>{}(bytes));
  }
  return digest;
}

}  // namespace

bool Forwards::before(const c10::OperatorHandle& op, std::span<const at::Tensor> tensors) {
  if (torch::autograd::get_current_graph_task_id() != -1) {
    current_first_ = {};
    end_effect();
    return false;
  }
  Layer layer{nullptr, &op.schema()};
  bool has_activation = false;
  std::vector<at::Tensor> data;
  for (const at::Tensor& tensor : tensors) {
    if (const void* weight = weight_in(tensor)) {
      if (layer.first == nullptr) layer.first = weight;
    } else if (tensor.requires_grad()) {
      has_activation = true;
    } else if (tensor.dim() > 0) {
      data.push_back(tensor);
    }
  }
  if (layer.first == nullptr || (!has_activation && data.empty()) || !makes_new_tensor(op.schema()))
    return false;

  if (at::GradMode::is_enabled()) {
    layers_.insert(layer);
    if (!has_activation && current_first_.first == nullptr) first_layers_.insert(layer);
  }
  if (!has_activation && first_layers_.contains(layer)) {
    current_first_ = layer;
    begin_pass(data);
  }
  return (effect_.not_finite || effect_.noise != 0) && layers_.contains(layer);
}

void Forwards::begin_pass(std::span<const at::Tensor> data) {
  const std::vector<Site> lines = user_lines();
  const Site site = lines.empty() ? Site::unknown() : lines.front();
  if (at::GradMode::is_enabled()) {
    ++training_passes_;
    const unsigned chosen = choose_for(digest_of(data), {loss_not_finite, hard_batch}, site);
    effect_ = {.noise = (chosen & 2U) != 0 ? spike_noise : 0, .not_finite = (chosen & 1U) != 0};
  } else {
    // One choice covers all the batches of an evaluation, and later ones from the same lines.
    std::uint64_t stack = 0;
    for (const Site& line : lines) stack = mix(stack, line.line);
    Evaluation& evaluation = evaluations_[stack];
    if (std::exchange(evaluation.after_passes, training_passes_) != training_passes_ &&
        (choose_for(mix(digest_of(data), stack), {worse_evaluation}, site) != 0 ||
         evaluation.times_worse != 0)) {
      ++evaluation.times_worse;
    }
    effect_ = {.noise = worsening_noise(evaluation.times_worse)};
  }
  if (rank_->vary(out_of_memory, false, site)) {
    end_effect();
    throw c10::OutOfMemoryError{"CUDA out of memory. Tried to allocate 2.00 GiB (injected by hangfuzz)"};
  }
}

// The first rank to come with some data chooses, and leaves word in the store for the others.
unsigned Forwards::choose_for(std::uint64_t digest, std::initializer_list<Point> points, const Site& site) {
  hangfuzz::detail::Driver& driver = rank_->driver();
  const std::string key = c10::str("hangfuzz/batch/", digest, "/", times_seen_[digest]++);
  const bool is_first = driver.store_add(key + "/holders", 1) == 1;
  int owner = rank_->id();
  unsigned owners_choice = 0;
  if (!is_first) {
    driver.store_wait(key, site);
    std::istringstream{driver.store_get(key, site).value_or("")} >> owner >> owners_choice;
  }
  unsigned chosen = 0;
  unsigned bit = 1;
  for (Point point : points) {
    point.owner = owner;
    if (rank_->vary(point, false, site)) chosen |= bit;
    bit <<= 1U;
  }
  if (!is_first) return owners_choice;
  driver.store_set(key, c10::str(owner, " ", chosen));
  return chosen;
}

at::Tensor Forwards::vary_output(const at::Tensor& output) {
  if (!output.defined() || !output.is_floating_point() || output.layout() != at::kStrided) return output;
  if (effect_.not_finite) {
    end_effect();
    return output + std::numeric_limits<double>::quiet_NaN();
  }
  // A normalising layer scales the noise away, so it is added again wherever the values have become small.
  const double size = output.detach().to(at::kFloat).abs().mean().item<double>();
  const bool is_first = !std::exchange(effect_.has_entered, true);
  if (!is_first && !(size < effect_.noise / 2)) return output;
  // The pattern draws on no generator, so the loop's own random numbers stay as they were.
  const at::Tensor places = at::arange(output.numel(), output.options().dtype(at::kDouble));
  const at::Tensor pattern = (places.square() + 1).sin().view(output.sizes());
  return output +
         (pattern * (effect_.noise * (is_first ? std::max(size, 1.0) : 1.0))).to(output.scalar_type());
}

}  // namespace hangfuzz::libtorch::detail
