#include "hangfuzz/sim/chooser.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "hangfuzz/loop/points.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::sim {
namespace {

// Up to here every visit is a sample. Later ones are kept only at a boundary.
constexpr std::uint64_t dense_samples = 256;
constexpr std::size_t max_patterns = 32;

void widen(PointSample& sample, const Offer& offer) {
  if (sample.offer == offer || sample.offer.real.index() != offer.real.index()) return;
  sample.mixed = true;
  sample.offer.min = std::min(sample.offer.min, offer.min);
  sample.offer.max = std::max(sample.offer.max, offer.max);
}

void keep_as_boundary(std::vector<PointSample>& samples, const PointSample& sample) {
  if (samples.empty() || samples.back().occurrence != sample.occurrence) samples.push_back(sample);
  samples.back().boundary = true;
}

void note_step(PointVisits& visits, std::uint64_t occurrence, std::uint32_t step) {
  if (occurrence >= visits.steps.size()) {
    visits.steps.resize(occurrence + 1);
    visits.latest_steps.resize(occurrence + 1);
    // A visit that is not the first may follow one from before any step had ended.
    if (occurrence >= visits.occurrences) visits.steps[occurrence] = step;
  }
  visits.steps[occurrence] = std::min(visits.steps[occurrence], step);
  visits.latest_steps[occurrence] = std::max(visits.latest_steps[occurrence], step);
}

}  // namespace

void Chooser::reset(const Plan& plan, bool survey) {
  plan_ = &plan;
  survey_ = survey;
  for (Tally* tally : reached_) tally->reached = false;
  reached_.clear();
  applied_.clear();
  steps_.clear();
  calls_at_steps_.clear();
}

void Chooser::repeat_shared_points() {
  for (Tally* tally : reached_) {
    if (tally->visits.scope == Scope::shared) std::ranges::fill(tally->counts, 0);
  }
}

Chooser::Tally& Chooser::tally_for(const Point& point, const Site& site) {
  auto found = by_name_.find(point.name);
  if (found == by_name_.end()) {
    if (find_variation_kind(point.kind) == nullptr) {
      throw BadInput{fmt::format("{}: the point '{}' has the unknown kind '{}'", to_string(site), point.name,
                                 point.kind)};
    }
    Tally& created = tallies_.emplace_back();
    created.visits.name = point.name;
    created.visits.kind = point.kind;
    created.visits.scope = point.scope;
    found = by_name_.emplace(created.visits.name, &created).first;
  }
  Tally& tally = *found->second;
  if (tally.visits.scope != point.scope) {
    throw BadInput{
        fmt::format("{}: the point '{}' is used both as shared and as local", to_string(site), point.name)};
  }
  if (tally.reached) [[likely]]
    return tally;

  reached_.push_back(&tally);
  tally.reached = true;
  tally.planned = std::ranges::find(plan_->choices, point.name, &Choice::point) != plan_->choices.end();
  tally.counts.assign(plan_->world_size, 0);
  tally.visits.site = site;
  if (survey_) {
    tally.visits.ranks = {};
    tally.visits.occurrences = 0;
    tally.visits.samples.clear();
    tally.visits.steps.clear();
    tally.visits.latest_steps.clear();
    tally.call_sums.assign(plan_->world_size, 0);
    tally.patterns.clear();
  }
  return tally;
}

Value Chooser::visit(const Point& point, int rank, const Offer& offer, const Site& site,
                     std::uint64_t call_sum) {
  Tally& tally = tally_for(point, site);
  const std::uint64_t occurrence = tally.counts[rank]++;
  if (survey_) {
    if (point.scope == Scope::local && (occurrence == 0 || point.owner != no_rank)) {
      tally.visits.ranks.insert(keyed_rank(point, rank));
    }
    if (!steps_.empty()) note_step(tally.visits, occurrence, steps_[rank]);
    survey(tally, occurrence, offer, call_sum - std::exchange(tally.call_sums[rank], call_sum));
  }
  return tally.planned ? apply(point, rank, occurrence, offer, site) : offer.real;
}

void Chooser::survey(Tally& tally, std::uint64_t occurrence, const Offer& offer, std::uint64_t pattern) {
  auto& samples = tally.visits.samples;
  if (occurrence < tally.visits.occurrences) {
    if (occurrence < dense_samples) widen(samples[occurrence], offer);
    return;
  }
  tally.visits.occurrences = occurrence + 1;
  // Past the dense samples the other ranks' offers are not compared, so they may differ.
  PointSample sample{.occurrence = occurrence,
                     .offer = offer,
                     .mixed = occurrence >= dense_samples,
                     .boundary = occurrence == 0};
  if (occurrence > 0 && tally.patterns.size() < max_patterns &&
      std::ranges::find(tally.patterns, pattern) == tally.patterns.end()) {
    tally.patterns.push_back(pattern);
    if (tally.patterns.size() > 1) {
      keep_as_boundary(samples, tally.latest);
      sample.boundary = true;
    }
  }
  if (occurrence < dense_samples || sample.boundary) samples.push_back(sample);
  tally.latest = sample;
}

Value Chooser::apply(const Point& point, int rank, std::uint64_t occurrence, const Offer& offer,
                     const Site& site) {
  const Value value = choose(plan_->choices, point, rank, occurrence, offer);
  // Only a real value can be NaN, and it does not equal itself.
  if (value == offer.real || std::isnan(as_number(value))) return value;
  const int keyed = keyed_rank(point, rank);
  const bool known = std::ranges::any_of(applied_, [&](const AppliedChoice& applied) {
    return applied.choice.occurrence == occurrence && applied.choice.rank == keyed &&
           applied.choice.point == point.name;
  });
  if (!known) {
    Choice choice{.point = std::string{point.name}, .rank = keyed, .occurrence = occurrence, .value = value};
    std::string story = tell(point, choice, offer.real);
    applied_.push_back({std::move(choice), std::string{point.kind}, std::move(story),
                        std::string{point.assumption}, site, offer.real});
  }
  return value;
}

std::uint64_t Chooser::next_delay(int rank, std::uint64_t from_call) const {
  std::uint64_t next = std::numeric_limits<std::uint64_t>::max();
  for (const Choice& choice : plan_->choices) {
    if (choice.rank == rank && choice.occurrence >= from_call &&
        choice.point == detail::points::slow_rank.name) {
      next = std::min(next, choice.occurrence);
    }
  }
  return next;
}

double Chooser::take_delay(int rank, std::uint64_t call, double longest, const Site& site) {
  return std::get<double>(apply(detail::points::slow_rank, rank, call, {0.0, 0.0, longest}, site));
}

void Chooser::enter_delays(std::uint64_t max_calls) {
  if (max_calls == 0) return;
  Tally& tally = tally_for(detail::points::slow_rank, Site::unknown());
  if (!survey_) return;
  tally.visits.ranks.insert({0, plan_->world_size - 1});
  tally.visits.occurrences = max_calls;
  tally.latest = {.offer = {0.0, 0.0, std::numeric_limits<double>::max()}};
  keep_as_boundary(tally.visits.samples, tally.latest);
  tally.latest.occurrence = max_calls - 1;
  for (std::uint64_t call = 0; call < max_calls && !calls_at_steps_.empty(); ++call) {
    const auto steps = std::ranges::upper_bound(calls_at_steps_, call) - calls_at_steps_.begin();
    tally.visits.steps.push_back(static_cast<std::uint32_t>(steps));
  }
}

void Chooser::end_step(int rank, std::uint64_t steps, std::uint64_t calls) {
  steps_.resize(plan_->world_size);
  steps_[rank] = static_cast<std::uint32_t>(steps);
  calls_at_steps_.resize(std::max<std::size_t>(calls_at_steps_.size(), steps));
  calls_at_steps_[steps - 1] = std::max(calls_at_steps_[steps - 1], calls);
}

bool Chooser::applied_a_fault() const {
  return std::ranges::any_of(
      applied_, [](const AppliedChoice& applied) { return find_variation_kind(applied.kind)->is_fault; });
}

void Chooser::report(Outcome& outcome, double longest_delay) {
  outcome.applied = std::exchange(applied_, {});
  outcome.reached.reserve(reached_.size());
  for (Tally* tally : reached_) {
    outcome.reached.push_back(&tally->visits);
    if (!survey_) continue;
    PointVisits& visits = outcome.points.emplace_back(tally->visits);
    keep_as_boundary(visits.samples, tally->latest);
    if (visits.kind != detail::points::slow_rank.kind) continue;
    for (PointSample& sample : visits.samples) {
      if (auto* longest = std::get_if<double>(&sample.offer.max))
        *longest = std::min(*longest, longest_delay);
    }
  }
}

}  // namespace hangfuzz::sim
