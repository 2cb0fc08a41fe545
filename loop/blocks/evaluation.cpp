#include "hangfuzz/loop/blocks/evaluation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hangfuzz/loop/blocks/support.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {
namespace {

constexpr Point evaluation_due{
    .name = "eval.due",
    .kind = "eval",
    .scope = Scope::shared,
    .story = "whether the evaluation '{name}' is due is {value} instead of {real} at check {occurrence}"};
constexpr Point evaluation_length{.name = "eval.batches",
                                  .kind = "eval",
                                  .scope = Scope::shared,
                                  .story = "the evaluation '{name}' has {value} batches instead of {real}"};
constexpr Point evaluation_duration{
    .name = "eval.duration",
    .kind = "eval",
    .story = "rank {rank} takes {value} s instead of {real} s over pass {occurrence} of '{name}'"};
constexpr Point evaluation_result{
    .name = "eval.result",
    .kind = "eval",
    .story = "rank {rank}'s own result {occurrence} of '{name}' is {value} instead of {real}"};
constexpr Point meter_mean{
    .name = "reload.value",
    .kind = "reload",
    .story = "rank {rank}'s own mean is {value} instead of {real} at reading {occurrence}"};

double half_to_twice(const Rank& rank, const Point& point, double real, const Site& site) {
  if (!std::isfinite(real * 2)) return real;
  return rank.vary(point, real, std::min(real / 2, real * 2), std::max(real / 2, real * 2), site);
}

}  // namespace

Evaluation::Evaluation(Rank& rank, std::string_view name, std::int64_t batches, Seconds duration, Site site)
    : rank_(&rank),
      due_(detail::point_for(evaluation_due, name)),
      duration_point_(detail::point_for(evaluation_duration, name)),
      result_(detail::point_for(evaluation_result, name)),
      batches_(rank.vary(detail::point_for(evaluation_length, name),
                         detail::at_least(1, batches, "an evaluation's length", site), 1, 2 * batches, site)),
      duration_(duration) {}

bool Evaluation::due(bool scheduled, Site site) const { return rank_->vary(due_, scheduled, site); }

Loader Evaluation::batches(Site site) const {
  // A pass that fits the timeout is thus never delayed by more than a tenth of it.
  const double seconds = duration_.count();
  rank_->elapse(Seconds{rank_->vary(duration_point_, seconds, seconds / 2, seconds * 1.1, site)}, site);
  return {{.count = batches_}, 1};
}

double Evaluation::local_result(double typical, Site site) const {
  return half_to_twice(*rank_, result_, typical, site);
}

Metric::Metric(Rank& rank, MetricOptions options) : rank_(&rank), options_(options) {
  options_.device = options.device.value_or(rank.current_device());
}

void Metric::update(double value, double weight) {
  weighted_ += value * weight;
  weight_ += weight;
  computed_.reset();
}

double Metric::compute(Site site) {
  if (computed_) return *computed_;
  const Site here = site.via(origin::metric_compute);
  const double weighted = total(weighted_, here);
  return computed_.emplace(weighted / total(weight_, here));
}

double Metric::total(double own, const Site& site) const {
  const Buffer state = rank_->zeros(1, DType::f32, options_.device, site);
  state.assign(own, site);
  if (!options_.sync_on_compute) return state.item(site);

  const Group group = options_.group.value_or(rank_->world());
  group.barrier(site);
  const Buffer states = rank_->zeros(group.size(), DType::f32, options_.device, site);
  group.all_gather(states, state, site);
  const std::vector<float> values = detail::read_gathered<float>(states, site);
  return std::accumulate(values.begin(), values.end(), 0.0);
}

void Metric::reset() {
  weighted_ = weight_ = 0;
  computed_.reset();
}

void Meter::add(double value, double weight) {
  if (mean_) weighted_ = *mean_ * weight_;
  weighted_ += value * weight;
  weight_ += weight;
  mean_.reset();
}

double Meter::local_mean(Site site) {
  if (weight_ == 0) return 0;
  return mean_ ? *mean_ : mean_.emplace(half_to_twice(*rank_, meter_mean, weighted_ / weight_, site));
}

double Meter::global_mean(const Group& group, Site site) {
  const Buffer pair = rank_->buffer({local_mean(site) * weight_, weight_}, DType::f32, {}, site);
  group.all_reduce(pair, Reduction::sum, site);
  const std::vector<double> totals = pair.read(site);
  return totals[1] == 0 ? 0 : totals[0] / totals[1];
}

}  // namespace hangfuzz
