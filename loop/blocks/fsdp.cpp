#include "hangfuzz/loop/blocks/fsdp.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "hangfuzz/loop/blocks/support.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {

Fsdp::Fsdp(Model& model, FsdpOptions options, Site site)
    : model_(&model),
      options_(std::move(options)),
      group_(detail::own_group(options_.group.value_or(model.rank().world()), "Fsdp", site)),
      units_(model.layer_count()) {
  if (options_.replicas) detail::own_group(*options_.replicas, "Fsdp", site);
  for (const std::size_t layer : options_.root_layers) {
    if (layer >= units_.size()) {
      throw RankError{fmt::format("Fsdp: there is no layer {} in a model of {}", layer, units_.size()), site};
    }
  }
  for (std::size_t layer = 0; layer < units_.size(); ++layer) {
    Unit& unit = std::ranges::count(options_.root_layers, layer) != 0 ? root_ : units_[layer];
    const Model::Span span = model.parameters_of(layer);
    for (std::size_t index = span.first; index < span.end; ++index) {
      unit.shard += shard_of(model.parameters()[index]);
    }
  }
}

// A parameter is cut along its first dimension, which is padded to a multiple of the group's size.
std::int64_t Fsdp::shard_of(const Parameter& parameter) const {
  const std::int64_t rows = parameter.shape.empty() ? 1 : parameter.shape.front();
  return (rows + group_.size() - 1) / group_.size() * (parameter.value.count() / rows);
}

Loss Fsdp::forward(const Batch& batch, const ForwardOptions& options, Site site) {
  Loss pass{*model_, batch, options};
  pass.on_backward([this](const Site& backward) { finish_backward(backward); });
  unshard(root_, site);
  Unit* previous = nullptr;
  std::int64_t root_used = 0;
  for (const std::size_t layer : model_->route(options, site)) {
    if (is_unit(layer)) {
      run_unit(layer, std::exchange(previous, &units_[layer]), pass, site);
      continue;
    }
    model_->run_layer(layer, pass, site);
    const Model::Span span = model_->parameters_of(layer);
    for (std::size_t index = span.first; index < span.end; ++index) {
      root_used += shard_of(model_->parameters()[index]);
    }
  }
  pass.on_backward([this, previous, root_used](const Site& backward) {
    root_.gradients = std::max(root_.gradients, root_used);
    before_backward(root_, previous, backward);
  });
  return pass;
}

void Fsdp::run_unit(std::size_t layer, Unit* previous, Loss& pass, const Site& site) {
  Unit& unit = units_[layer];
  unshard(unit, site);
  if (options_.prefetch_forward) {
    std::size_t next = layer + 1;
    while (next < units_.size() && !is_unit(next)) ++next;
    if (next < units_.size()) prefetch(units_[next], site);
  }
  // Without a gradient for its input, nothing marks the end of a unit's backward but the end of the whole.
  if (pass.requires_grad()) {
    pass.on_backward([this, &unit](const Site& backward) { after_backward(unit, backward); });
  }
  model_->run_layer(layer, pass, site);
  if (options_.reshard_after_forward) unit.unsharded = false;
  pass.on_backward([this, &unit, previous](const Site& backward) {
    unit.gradients = unit.shard;
    before_backward(unit, previous, backward);
  });
}

void Fsdp::prefetch(Unit& unit, const Site& site) const {
  if (unit.shard == 0 || unit.unsharded || unit.gathering || group_.size() == 1) return;
  unit.gathering =
      group_.async().all_gather(model_->activation(unit.shard * group_.size(), site),
                                model_->activation(unit.shard, site), site.via(origin::fsdp_unshard));
}

void Fsdp::unshard(Unit& unit, const Site& site) const {
  prefetch(unit, site);
  if (unit.gathering) unit.gathering->wait(site.via(origin::fsdp_unshard));
  unit.gathering.reset();
  unit.unsharded = true;
}

void Fsdp::before_backward(Unit& unit, Unit* next, const Site& site) const {
  unshard(unit, site);
  if (next != nullptr) prefetch(*next, site);
}

void Fsdp::after_backward(Unit& unit, const Site& site) {
  if (reshard_after_backward_) unit.unsharded = false;
  if (!sync_gradients_ || unit.gradients == 0) return;

  const Site here = site.via(origin::fsdp_gradients);
  const Buffer shard = model_->activation(std::exchange(unit.gradients, 0), here);
  Work work;
  if (group_.size() > 1) {
    work = group_.async().reduce_scatter(shard, model_->activation(shard.count() * group_.size(), here),
                                         Reduction::avg, here);
  }
  if (options_.replicas) {
    work.wait(here);
    work = options_.replicas->async().all_reduce(shard, Reduction::avg, here);
  }
  reducing_.push_back(work);
}

void Fsdp::finish_backward(const Site& site) {
  after_backward(root_, site);
  for (Unit& unit : units_) after_backward(unit, site);
  for (const Work& work : std::exchange(reducing_, {})) work.wait(site.via(origin::fsdp_gradients));
  for (Unit& unit : units_) {
    // It was fetched ahead for a layer that then did not run.
    if (unit.gathering) unit.gathering->wait(site.via(origin::fsdp_unshard));
    unit.gathering.reset();
  }
}

void Fsdp::reduce_gradients(Site site) {
  sync_gradients_ = reshard_after_backward_ = true;
  for (auto unit = units_.rbegin(); unit != units_.rend(); ++unit) after_backward(*unit, site);
  finish_backward(site);
}

void Fsdp::clip_grad_norm(Site site) const {
  if (group_.size() == 1) return;
  group_.all_reduce(model_->activation(std::ssize(model_->parameters()), site), Reduction::sum, site);
}

void Fsdp::full_state_dict(Site site) const {
  if (group_.size() == 1) return;
  for (const Parameter& parameter : model_->parameters()) {
    const std::int64_t shard = shard_of(parameter);
    group_.all_gather(model_->activation(shard * group_.size(), site), model_->activation(shard, site),
                      site.via(origin::checkpoint));
  }
}

}  // namespace hangfuzz
