#include "hangfuzz/fuzz/extent.hpp"

#include <algorithm>
#include <optional>

#include "hangfuzz/loop/points.hpp"

namespace hangfuzz::fuzz {
namespace {

const sim::PointVisits* find_point(const Space& space, std::string_view name) {
  const auto found = std::ranges::find(space.points, name, &sim::PointVisits::name);
  return found == space.points.end() ? nullptr : &*found;
}

// These seldom change what a rank is told, so it can be played from a transcript up to the last snapshot.
bool is_engines(const sim::PointVisits& point) {
  return point.name == detail::points::unbuffered.name || point.name == detail::points::serial_kernels.name;
}

bool lasts(const sim::PointVisits& point, const Space& plain) {
  if (is_engines(point)) return true;
  // Longer steps change nothing in a job that never looks at the time between them.
  if (point.kind == "time") return find_point(plain, "time.deadline") != nullptr;
  return find_variation_kind(point.kind)->lasts;
}

}  // namespace

Extent extent_of(const Plan& plan, const Space& plain) {
  Extent extent;
  std::optional<std::uint64_t> first;
  for (const Choice& choice : plan.choices) {
    const sim::PointVisits* point = find_point(plain, choice.point);
    if (point == nullptr || choice.occurrence >= point->occurrences) {
      extent.is_known = false;
      extent.lasts |= point == nullptr ? !choice.point.starts_with("branch.") : lasts(*point, plain);
      continue;
    }
    extent.lasts |= lasts(*point, plain);
    const std::uint64_t step = is_engines(*point) ? plain.steps : point->step_of(choice.occurrence);
    first = std::min(first.value_or(step), step);
    if (choice.occurrence < point->latest_steps.size()) {
      extent.last_step = std::max<std::uint64_t>(extent.last_step, point->latest_steps[choice.occurrence]);
    } else if (!point->steps.empty()) {
      extent.is_known = false;
    }
  }
  extent.first_step = first.value_or(0);
  return extent;
}

std::uint64_t lasting_steps(const Choice& choice, const Space& plain) {
  const Extent extent = extent_of({.choices = {choice}}, plain);
  return extent.lasts ? plain.steps - std::min(extent.first_step, plain.steps) : 0;
}

}  // namespace hangfuzz::fuzz
