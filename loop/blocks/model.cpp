#include "hangfuzz/loop/blocks/model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "hangfuzz/loop/blocks/support.hpp"

namespace hangfuzz {
namespace {

// Near 1, different for neighbouring samples, and exact in f32 so that sums do not depend on their order.
double loss_of(const Batch& batch) {
  return 1 + (static_cast<double>(((batch.sample % 31) * 7 % 31) - 15) / 256);
}

}  // namespace

Loss::Loss(Model& model, const Batch& batch, const ForwardOptions& options)
    : model_(&model),
      batch_(batch),
      grad_(options.grad),
      value_(loss_of(batch)),
      requires_grad_(options.input_requires_grad && options.grad == Grad::enabled) {}

void Loss::backward(Site site) {
  if (tape_.empty()) {
    throw RankError{"backward: the loss has no gradient to give, or has given it already", site,
                    RankError::About::other};
  }
  const Model::Hooks& hooks = model_->hooks();
  for (; !tape_.empty(); tape_.pop_back()) {
    const Entry& entry = tape_.back();
    if (entry.step) {
      entry.step(site);
      continue;
    }
    model_->parameters()[entry.parameter].gradient.add(value_, site);
    if (hooks.gradient_ready) hooks.gradient_ready(entry.parameter, site);
  }
  if (hooks.backward_done) hooks.backward_done(site);
}

double Loss::item(Site site) const {
  model_->block_host(site);
  return value_;
}

Buffer Loss::buffer(Site site) const {
  Buffer held = model_->rank().zeros(1, DType::f32, model_->device(), site);
  held.assign(value_, site);
  return held;
}

Loss Loss::operator*(double factor) const {
  Loss scaled = *this;
  scaled.value_ *= factor;
  return scaled;
}

void Loss::on_backward(Step step) {
  if (grad_ == Grad::enabled) tape_.push_back({std::move(step), 0});
}

Model::Model(Rank& rank, const std::vector<AnyLayer>& layers, ModelOptions options, Site site)
    : rank_(&rank), options_(options), flag_(rank.zeros(1, DType::u8, options.device, site)) {
  if (!is_floating(options.dtype)) throw RankError{"Model: the dtype must be a floating-point one", site};
  for (const AnyLayer& given : layers) {
    const std::size_t first = parameters_.size();
    given.layer->build(*this, site);
    layers_.push_back(given.layer);
    spans_.push_back({first, parameters_.size()});
  }
}

Loss Model::forward(const Batch& batch, const ForwardOptions& options, Site site) {
  Loss pass{*this, batch, options};
  for (const std::size_t layer : route(options, site)) run_layer(layer, pass, site);
  return pass;
}

std::vector<std::size_t> Model::route(const ForwardOptions& options, const Site& site) const {
  for (const std::size_t layer : options.skip) {
    if (layer >= layers_.size()) {
      throw RankError{fmt::format("forward: there is no layer {} in a model of {}", layer, layers_.size()),
                      site};
    }
  }
  std::vector<std::size_t> taken;
  taken.reserve(layers_.size());
  for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
    if (std::ranges::find(options.skip, layer) == options.skip.end()) taken.push_back(layer);
  }
  return taken;
}

void Model::run_layer(std::size_t layer, Loss& pass, const Site& site) {
  const Span span = pass.grad_ == Grad::enabled ? spans_[layer] : Span{};
  for (std::size_t index = span.first; index < span.end; ++index) pass.tape_.push_back({{}, index});
  layers_[layer]->forward(pass, site);
  if (span.first != span.end) pass.requires_grad_ = true;
}

void Model::declare_replicated(const Group& group, Site site) const {
  for (const Parameter& parameter : parameters_)
    rank_->replicated(parameter.name, parameter.value, group, site);
}

void Model::add_parameter(const char* name, std::vector<std::int64_t> shape, const Site& site) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (count >
        std::numeric_limits<std::int64_t>::max() / detail::at_least(1, extent, "a layer's size", site)) {
      throw RankError{"a layer has more elements than a buffer can hold", site};
    }
    count *= extent;
  }
  parameters_.push_back({.name = fmt::format("{}.{}", layers_.size(), name),
                         .value = allocate(count, dtype(), site),
                         .gradient = allocate(count, dtype(), site),
                         .shape = std::move(shape)});
}

void Model::add_buffer(std::int64_t count, DType dtype, const Site& site) {
  buffers_.push_back(allocate(count, dtype, site));
}

Buffer Model::allocate(std::int64_t count, DType dtype, const Site& site) const {
  return options_.shape_only ? rank_->shape_only(count, dtype, device(), site)
                             : rank_->zeros(count, dtype, device(), site);
}

Buffer Model::activation(std::int64_t count, const Site& site) const {
  return rank_->shape_only(count, dtype(), device(), site);
}

void Model::block_host(const Site& site) const { static_cast<void>(flag_.item<std::uint8_t>(site)); }

}  // namespace hangfuzz
