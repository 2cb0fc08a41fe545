#include "hangfuzz/fuzz/shrink.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hangfuzz/fuzz/space.hpp"
#include "hangfuzz/loop/points.hpp"

namespace hangfuzz::fuzz {
namespace {

// `low`, then ever closer to `high` and short of it: the steps of a search for the least that still works.
std::vector<std::int64_t> approaching(std::int64_t low, std::int64_t high) {
  std::vector<std::int64_t> steps;
  for (std::int64_t step = low; step != high;) {
    steps.push_back(step);
    step = std::midpoint(high, step);
  }
  return steps;
}

class Shrinker {
 public:
  Shrinker(Finding finding, const Probe& probe, int budget)
      : best_(std::move(finding)), identity_(identity_of(best_)), probe_(&probe), budget_(budget) {}

  Finding run() && {
    while (remove_choices() || lower_rank_count() || simplify_a_choice()) {
    }
    return std::move(best_);
  }

 private:
  [[nodiscard]] Plan plan() const { return plan_of(best_.world_size, best_.choices); }

  bool accept(const Plan& candidate) {
    if (budget_ <= 0 || std::ranges::find(tried_, candidate) != tried_.end()) return false;
    --budget_;
    tried_.push_back(candidate);
    auto finding = (*probe_)(candidate);
    if (!finding || identity_of(*finding) != identity_) return false;
    finding->first_run = best_.first_run;
    best_ = *std::move(finding);
    return true;
  }

  bool remove_choices() {
    const Plan current = plan();
    for (std::size_t kept = 0; current.choices.size() > 2 && kept < current.choices.size(); ++kept) {
      if (accept({current.world_size, {current.choices[kept]}})) return true;
    }
    // The same fault on several ranks cancels out, and then none of them can go alone.
    for (const Choice& choice : current.choices) {
      Plan candidate = current;
      if (std::erase_if(candidate.choices, [&](const Choice& other) { return other.point == choice.point; }) >
              1 &&
          accept(candidate))
        return true;
    }
    for (std::size_t removed = 0; removed < current.choices.size(); ++removed) {
      Plan candidate = current;
      candidate.choices.erase(candidate.choices.begin() + static_cast<std::ptrdiff_t>(removed));
      if (accept(candidate)) return true;
    }
    return false;
  }

  bool lower_rank_count() {
    const Plan current = plan();
    std::vector<int> sizes;
    for (const int size : {2, 3, 4, current.world_size / 2, current.world_size - 1}) {
      if (size >= 2 && size < current.world_size) sizes.push_back(size);
    }
    for (const int size : sizes) {
      // The choices of the ranks that go are handed to the new last rank, or else dropped.
      Plan moved{.world_size = size};
      Plan dropped{.world_size = size};
      for (Choice choice : current.choices) {
        if (choice.rank < size) dropped.choices.push_back(choice);
        choice.rank = std::min(choice.rank, size - 1);
        set_choice(moved, choice);
      }
      if (accept(moved) || accept(dropped)) return true;
    }
    return false;
  }

  bool simplify_a_choice() {
    const Plan current = plan();
    for (std::size_t index = 0; index < current.choices.size(); ++index) {
      for (Choice& simpler : simpler_than(best_.choices[index])) {
        Plan candidate = current;
        candidate.choices[index] = std::move(simpler);
        if (accept(candidate)) return true;
      }
    }
    return false;
  }

  static std::vector<Choice> simpler_than(const AppliedChoice& applied) {
    const Choice& choice = applied.choice;
    std::vector<Choice> simpler;
    for (const std::int64_t occurrence : approaching(0, static_cast<std::int64_t>(choice.occurrence))) {
      simpler.emplace_back(choice).occurrence = occurrence;
    }
    // Not down to rank 0: it is special in most loops, and a fault on it would suggest that this one is too.
    if (choice.rank > 1) simpler.emplace_back(choice).rank = 1;

    const auto* value = std::get_if<std::int64_t>(&choice.value);
    const auto* real = std::get_if<std::int64_t>(&applied.real);
    if (value != nullptr && real != nullptr && *value != *real) {
      for (const std::int64_t nearer : approaching(*real + (*value > *real ? 1 : -1), *value)) {
        simpler.emplace_back(choice).value = nearer;
      }
    }
    if (const auto* number = std::get_if<double>(&choice.value);
        number != nullptr && std::isnormal(*number)) {
      const double scale = std::pow(10.0, 1 - std::floor(std::log10(std::fabs(*number))));
      const double rounded = std::trunc(*number * scale) / scale;
      if (std::fabs(rounded - *number) > std::fabs(*number) * 1e-9)
        simpler.emplace_back(choice).value = rounded;
    }
    return simpler;
  }

  Finding best_;
  Identity identity_;
  const Probe* probe_;
  int budget_;
  std::vector<Plan> tried_;
};

}  // namespace

Finding shrink(Finding finding, const Probe& probe, int budget) {
  return Shrinker{std::move(finding), probe, budget}.run();
}

Finding blame_a_race(Finding finding, const Probe& probe, int budget) {
  namespace points = detail::points;
  std::vector<AppliedChoice> others = finding.choices;
  const auto only_reorders = [](const AppliedChoice& applied) {
    return applied.choice.point == points::slow_rank.name || applied.choice.point == points::run_order.name;
  };
  if (std::erase_if(others, only_reorders) == 0) return finding;
  const std::size_t sides = finding.cause.size();
  for (std::size_t tried = 0; sides != 0 && std::cmp_less(tried, budget); ++tried) {
    std::vector<AppliedChoice> choices = others;
    choices.push_back({.choice = {.point = std::string{points::pause.name},
                                  .rank = finding.cause[tried % sides].ranks.first(),
                                  .occurrence = tried / sides,
                                  .value = true}});
    auto found = probe(plan_of(finding.world_size, choices));
    if (!found || identity_of(*found) != identity_of(finding)) continue;
    found->first_run = finding.first_run;
    return *std::move(found);
  }
  return finding;
}

}  // namespace hangfuzz::fuzz
