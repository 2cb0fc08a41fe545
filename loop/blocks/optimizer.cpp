#include "hangfuzz/loop/blocks/optimizer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "hangfuzz/loop/blocks/buckets.hpp"
#include "hangfuzz/loop/blocks/support.hpp"

namespace hangfuzz {

void Sgd::zero_grad(Site site) const {
  for (const Parameter& parameter : model_->parameters()) parameter.gradient.assign(0, site);
}

void Sgd::scale_gradients(double factor, const Site& site) {
  for (const Parameter& parameter : model_->parameters()) parameter.gradient.scale(factor, site);
}

bool Sgd::gradients_finite(const Site& site) {
  model_->block_host(site);
  return std::ranges::all_of(model_->parameters(), [&](const Parameter& parameter) {
    if (!parameter.gradient.shape_only()) {
      return std::ranges::all_of(parameter.gradient.read(site),
                                 [](double value) { return std::isfinite(value); });
    }
    model_->rank().driver().report(
        detail::Note{"a shape-only gradient holds no values, so an overflow in it was not simulated"});
    return true;
  });
}

void Sgd::apply(const Site& site) {
  for (const Parameter& parameter : model_->parameters()) update(parameter, site);
}

void Sgd::update(const Parameter& parameter, const Site& site) const {
  parameter.value.add(parameter.gradient, -learning_rate_, site);
}

Accumulation::Accumulation(std::int64_t batches, Site site)
    : batches_(detail::at_least(1, batches, "the number of batches to accumulate", site)) {}

void average_gradients(const Model& model, const Group& group, Site site) {
  constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();
  std::vector<Buffer> gradients;
  for (const Parameter& parameter : model.parameters()) gradients.push_back(parameter.gradient);
  for (detail::Indices& members : detail::assign_buckets(gradients, {unlimited, unlimited})) {
    const detail::Bucket bucket{model.rank(), gradients, std::move(members), site};
    bucket.pack_all(gradients, site);
    group.all_reduce(bucket.flat(), Reduction::avg, site);
    bucket.unpack_all(gradients, site);
  }
}

}  // namespace hangfuzz
