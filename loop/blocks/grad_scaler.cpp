#include "hangfuzz/loop/blocks/grad_scaler.hpp"

#include <algorithm>
#include <limits>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {
namespace {

constexpr Point overflow{.name = "amp.overflow",
                         .kind = "amp",
                         .story = "rank {rank}'s gradients overflow fp16 in backward {occurrence}"};

}  // namespace

GradScaler::GradScaler(Rank& rank, GradScalerOptions options, Site site)
    : rank_(&rank), options_(options), scale_(options.init_scale) {
  const bool sound = options.init_scale > 0 && options.growth_factor > 1 && options.backoff_factor > 0 &&
                     options.backoff_factor < 1 && options.growth_interval > 0;
  if (!sound) {
    throw RankError{
        "GradScaler: init_scale and growth_interval must be above 0, growth_factor above 1, and "
        "backoff_factor between 0 and 1",
        site};
  }
}

double GradScaler::factor(const Site& site) const {
  return rank_->vary(overflow, false, site) ? std::numeric_limits<double>::infinity() : scale_;
}

void GradScaler::unscale(Optimizer& optimizer, Site site) {
  if (std::ranges::count(unscaled_, &optimizer) != 0) {
    throw RankError{"GradScaler: this optimizer was unscaled already since the last update()", site};
  }
  unscaled_.push_back(&optimizer);
  optimizer.scale_gradients(1 / scale_, site);
}

bool GradScaler::finds_overflow(Optimizer& optimizer, const Site& site) const {
  const bool here = !optimizer.gradients_finite(site);
  if (!options_.sharded_over) return here;
  const Buffer found = rank_->buffer({here ? 1.0 : 0.0}, DType::f32, {}, site);
  options_.sharded_over->all_reduce(found, Reduction::sum, site);
  return found.item(site) != 0;
}

bool GradScaler::step(Optimizer& optimizer, Site site) {
  if (std::ranges::count(unscaled_, &optimizer) == 0) unscale(optimizer, site);
  if (finds_overflow(optimizer, site.via(origin::scaler_step))) {
    overflowed_ = true;
    return false;
  }
  optimizer.step(site);
  return true;
}

void GradScaler::update() {
  if (overflowed_) {
    scale_ *= options_.backoff_factor;
    clean_steps_ = 0;
  } else if (++clean_steps_ == options_.growth_interval) {
    const double grown = scale_ * options_.growth_factor;
    if (grown <= std::numeric_limits<float>::max()) scale_ = grown;
    clean_steps_ = 0;
  }
  overflowed_ = false;
  unscaled_.clear();
}

}  // namespace hangfuzz
