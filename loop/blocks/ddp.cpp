#include "hangfuzz/loop/blocks/ddp.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/loop/blocks/reducer.hpp"
#include "hangfuzz/loop/blocks/support.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {
namespace {

Device device_of(const std::vector<Parameter>& parameters, const Site& site) {
  if (parameters.empty()) throw RankError{"Ddp: the model has no parameters", site};
  for (const Parameter& parameter : parameters) {
    if (!parameter.value.defined() || !parameter.gradient.defined() ||
        parameter.value.count() != parameter.gradient.count()) {
      throw RankError{fmt::format("Ddp: '{}' needs a value and a gradient of one size", parameter.name),
                      site};
    }
  }
  return parameters.front().value.device();
}

detail::BucketLimits limits_of(const DdpOptions& options, const Site& site) {
  constexpr std::size_t mebibyte = 1U << 20U;
  if (!options.bucket_cap_mb) return {mebibyte, 25 * mebibyte};
  if (!(*options.bucket_cap_mb >= 0 && *options.bucket_cap_mb < 1e12)) {
    throw RankError{fmt::format("Ddp: bucket_cap_mb cannot be {}", *options.bucket_cap_mb), site};
  }
  const auto bytes = static_cast<std::size_t>(*options.bucket_cap_mb * mebibyte);
  return {bytes, bytes};
}

// The sizes and then the strides of each parameter.
std::vector<double> layout_of(const std::vector<Parameter>& parameters) {
  std::vector<double> layout;
  for (const Parameter& parameter : parameters) {
    const auto shape = parameter.shape.empty() ? std::vector{parameter.value.count()} : parameter.shape;
    layout.insert(layout.end(), shape.begin(), shape.end());
    std::int64_t stride = parameter.value.count();
    for (const std::int64_t extent : shape) {
      stride /= std::max<std::int64_t>(extent, 1);
      layout.push_back(static_cast<double>(stride));
    }
  }
  return layout;
}

}  // namespace

Ddp::Ddp(Rank& rank, const std::vector<Parameter>& parameters, std::vector<Buffer> buffers,
         const DdpOptions& options, Site site)
    : Joinable(rank, detail::own_group(options.group.value_or(rank.world()), "Ddp", site),
               device_of(parameters, site)),
      buffers_(options.broadcast_buffers ? std::move(buffers) : std::vector<Buffer>{}) {
  std::vector<Buffer> gradients;
  for (const Parameter& parameter : parameters) {
    const std::string name =
        parameter.name.empty() ? fmt::format("parameter {}", values_.size()) : parameter.name;
    rank.replicated(name, parameter.value, group_, site);
    values_.push_back(parameter.value);
    gradients.push_back(parameter.gradient);
  }
  if (options.init_sync) {
    verify_shapes(parameters, site.via(origin::ddp_init));
    broadcast_state(group_.global_rank(0), site.via(origin::ddp_init));
  }
  reducer_ = std::make_unique<detail::Reducer>(rank, group_, std::move(gradients), limits_of(options, site),
                                               options.find_unused_parameters, site);
}

Ddp::Ddp(Model& model, const DdpOptions& options, Site site)
    : Ddp(model.rank(), model.parameters(), model.buffers(), options, site) {
  if (model.hooks().gradient_ready) throw RankError{"Ddp: the model is wrapped already", site};
  model_ = &model;
  model.hooks() = {.gradient_ready =
                       [this](std::size_t index, const Site& at) {
                         gradient_ready(index, model_->parameters()[index].gradient, at);
                       },
                   .backward_done = [this](const Site& at) { after_backward(at); }};
}

Ddp::~Ddp() {
  if (model_ != nullptr) model_->hooks() = {};
}

void Ddp::verify_shapes(const std::vector<Parameter>& parameters, const Site& site) const {
  const Buffer counts = rank_->zeros(group_.size(), DType::i64, device_, site);
  group_.all_gather(counts,
                    rank_->buffer({static_cast<double>(parameters.size())}, DType::i64, device_, site), site);
  // Looking at the first few keeps a large job linear, and a rank unlike rank 0 still objects.
  constexpr std::int64_t compared = 16;
  const auto seen = counts.slice(0, std::min(counts.count(), compared)).read<std::int64_t>(site);
  for (int member = 0; member < std::ssize(seen); ++member) {
    if (seen[member] != std::ssize(parameters)) {
      throw RankError{fmt::format("Ddp: this rank's model has {} parameters, but rank {}'s has {}",
                                  parameters.size(), group_.global_rank(member), seen[member]),
                      site};
    }
  }

  const std::vector<double> layout = layout_of(parameters);
  const Buffer expected = rank_->buffer(layout, DType::i64, device_, site);
  group_.broadcast(expected, group_.global_rank(0), site);
  if (expected.read(site) != layout) {
    throw RankError{
        fmt::format("Ddp: this rank's parameters differ in shape from rank {}'s", group_.global_rank(0)),
        site};
  }
}

void Ddp::broadcast_state(int root, const Site& site) const {
  std::vector<Buffer> state = values_;
  state.insert(state.end(), buffers_.begin(), buffers_.end());
  detail::broadcast_coalesced(*rank_, group_, state, root, site);
}

void Ddp::broadcast_buffers(bool has_data, const Site& site) const {
  if (!sync_buffers_ || buffers_.empty()) return;
  const int root = joining() ? highest_rank_that(has_data, site) : group_.global_rank(0);
  detail::broadcast_coalesced(*rank_, group_, buffers_, root, site);
}

int Ddp::highest_rank_that(bool qualifies, const Site& site) const {
  const Site here = site.via(origin::join);
  const Buffer member = rank_->buffer({qualifies ? group_.rank() : -1.0}, DType::i64, device_, here);
  group_.all_reduce(member, Reduction::max, here);
  return group_.global_rank(member.item<int>(here), here);
}

Model& Ddp::module(Site site) const {
  if (model_ == nullptr) throw RankError{"Ddp: it was given tensors, and so has no Model to run", site};
  return *model_;
}

Loss Ddp::forward(const Batch& batch, const ForwardOptions& options, Site site) {
  Model& model = module(site);
  before_forward(options.grad, site);
  Loss loss = model.forward(batch, options, site);
  std::vector<std::size_t> unused;
  for (std::size_t layer = 0; layer < model.layer_count(); ++layer) {
    if (std::ranges::count(options.skip, layer) == 0) continue;
    const Model::Span span = model.parameters_of(layer);
    for (std::size_t index = span.first; index < span.end; ++index) unused.push_back(index);
  }
  after_forward(options.grad, std::move(unused));
  return loss;
}

void Ddp::before_forward(Grad grad, Site site) {
  notify_join(site);
  if (grad == Grad::enabled) reducer_->rebuild(site);
  broadcast_buffers(true,
                    site.via(grad == Grad::enabled ? origin::ddp_buffers : origin::ddp_buffers_no_grad));
  if (joining()) static_cast<void>(vote(sync_gradients_, site));
}

void Ddp::after_forward(Grad grad, std::vector<std::size_t> unused) {
  sync_buffers_ = grad == Grad::enabled && sync_gradients_;
  if (sync_buffers_) reducer_->arm(std::move(unused));
}

void Ddp::reduce_next_backward() { reducer_->arm({}); }

void Ddp::gradient_ready(std::size_t parameter, const Buffer& gradient, Site site) {
  reducer_->gradient_ready(parameter, gradient, site);
}

void Ddp::after_backward(Site site) { reducer_->finish(site); }

void Ddp::shadow(const Site& site) {
  reducer_->rebuild(site);
  broadcast_buffers(false, site.via(origin::ddp_buffers));
  sync_buffers_ = any_votes(false, site);
  if (sync_buffers_) reducer_->shadow(site);
}

void Ddp::after_join(bool last, const Site& site) {
  broadcast_state(highest_rank_that(last, site), site.via(origin::join));
}

}  // namespace hangfuzz
