#include "hangfuzz/fuzz/space.hpp"

#include <algorithm>
#include <cmath>

namespace hangfuzz::fuzz {

sim::PointSample sample_at(const sim::PointVisits& point, std::uint64_t occurrence) {
  sim::PointSample sample =
      *std::prev(std::ranges::upper_bound(point.samples, occurrence, {}, &sim::PointSample::occurrence));
  sample.mixed |= sample.occurrence != occurrence;
  sample.occurrence = occurrence;
  return sample;
}

std::vector<Value> boundary_values(const sim::PointSample& sample) {
  const Offer& offer = sample.offer;
  std::vector<Value> values;
  const auto add = [&](const Value& value) {
    const bool in_range = value >= offer.min && value <= offer.max && std::isfinite(as_number(value));
    if (in_range && value != offer.real && std::ranges::find(values, value) == values.end())
      values.push_back(value);
  };
  // Near and far in turn: a count goes wrong by one, and a quantity by crossing a threshold.
  const auto* whole = std::get_if<std::int64_t>(&offer.real);
  if (whole != nullptr && offer.real > offer.min) add(*whole - 1);
  add(offer.max);
  if (whole != nullptr && offer.real < offer.max) add(*whole + 1);
  add(offer.min);
  if (const auto* number = std::get_if<double>(&offer.real)) {
    constexpr double nudge = 0.1;
    add(*number + (as_number(offer.max) - *number) * nudge);
    add(*number - (*number - as_number(offer.min)) * nudge);
  }
  // One rank's real value is a change for another.
  if (sample.mixed && std::isfinite(as_number(offer.real))) values.push_back(offer.real);
  return values;
}

bool was_applied(const Choice& choice, const std::vector<AppliedChoice>& applied) {
  return std::ranges::any_of(
      applied, [&](const AppliedChoice& other) { return key_of(other.choice) == key_of(choice); });
}

void set_choice(Plan& plan, Choice choice) {
  std::erase_if(plan.choices, [&](const Choice& other) { return key_of(other) == key_of(choice); });
  plan.choices.push_back(std::move(choice));
}

Plan plan_of(int world_size, const std::vector<AppliedChoice>& applied) {
  Plan plan{.world_size = world_size};
  plan.choices.reserve(applied.size());
  for (const AppliedChoice& choice : applied) plan.choices.push_back(choice.choice);
  return plan;
}

}  // namespace hangfuzz::fuzz
