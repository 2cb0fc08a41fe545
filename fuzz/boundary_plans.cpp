#include "hangfuzz/fuzz/boundary_plans.hpp"

#include <algorithm>
#include <set>

#include "hangfuzz/fuzz/branch_points.hpp"
#include "hangfuzz/fuzz/extent.hpp"
#include "hangfuzz/loop/points.hpp"

namespace hangfuzz::fuzz {
namespace {

template <class T>
struct Ranked {
  std::size_t priority;
  T item;
};

template <class T>
std::vector<T> in_order(std::vector<Ranked<T>> ranked) {
  std::ranges::stable_sort(ranked, {}, &Ranked<T>::priority);
  std::vector<T> items;
  items.reserve(ranked.size());
  for (Ranked<T>& entry : ranked) items.push_back(std::move(entry.item));
  return items;
}

std::vector<int> boundary_ranks(const sim::PointVisits& point) {
  if (point.scope == Scope::shared) return {no_rank};
  std::vector<int> ranks;
  // Rank 0 is special in most loops, so a fault goes elsewhere first. It also runs first, so a delay goes
  // there.
  if (point.ranks.contains(1) && find_variation_kind(point.kind)->is_fault) ranks.push_back(1);
  for (const int rank : {point.ranks.first(), 1, point.ranks.ranges().back().last}) {
    if (point.ranks.contains(rank) && std::ranges::find(ranks, rank) == ranks.end()) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<Choice> boundary_choices(const sim::PointVisits& point, bool ends_at_cut) {
  std::vector<sim::PointSample> samples;
  std::ranges::copy_if(point.samples, std::back_inserter(samples), &sim::PointSample::boundary);
  if (samples.size() > 2) std::rotate(samples.begin() + 1, samples.end() - 1, samples.end());
  // --steps stops a rank after the next step's first forward pass, so the last step has the visit before.
  if (ends_at_cut && point.occurrences > 2 && !samples.empty()) {
    const sim::PointSample in_last_step = sample_at(point, point.occurrences - 2);
    std::erase_if(samples, [&](const auto& other) { return other.occurrence == in_last_step.occurrence; });
    samples.insert(samples.begin() + 1, in_last_step);
  }
  const std::vector<int> ranks = boundary_ranks(point);

  // Diagonally, so that no one of visit, rank and value is exhausted before the others are touched.
  std::vector<Ranked<Choice>> choices;
  for (std::size_t visit = 0; visit < samples.size(); ++visit) {
    const std::vector<Value> values = boundary_values(samples[visit]);
    for (std::size_t value = 0; value < values.size(); ++value) {
      for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
        choices.push_back(
            {visit + value + rank * 2, {point.name, ranks[rank], samples[visit].occurrence, values[value]}});
      }
    }
  }
  return in_order(std::move(choices));
}

// Most hangs come from inputs. A delay or another order matters only to a loop that can tell.
std::size_t turns_skipped(const sim::PointVisits& point) {
  if (point.kind == branch::kind) return 4;  // Its second plan is the same turn for fewer visits.
  return point.unobserved ? 8 : 1;
}

// The log has shown that these tests of the user's own can go another way on one rank alone.
std::vector<Plan> likeliest_turns(std::span<const Space> plain_runs) {
  constexpr std::size_t most = 3;
  std::vector<Plan> plans;
  for (const Space& space : plain_runs.first(std::min<std::size_t>(plain_runs.size(), 1))) {
    for (const sim::PointVisits& point : space.points) {
      const bool is_likely =
          point.kind == branch::kind && point.scope == Scope::local && *point.site.library == '\0';
      if (!is_likely || plans.size() == most) continue;
      plans.emplace_back(space.plan).choices.push_back(boundary_choices(point, false).at(0));
    }
  }
  return plans;
}

}  // namespace

BoundaryPlans boundary_plans(std::span<const Space> plain_runs, bool older_order) {
  struct PlanOfKind {
    std::string_view kind;
    Plan plan;
  };
  std::vector<Ranked<PlanOfKind>> plans;
  for (std::size_t size = 0; size < plain_runs.size(); ++size) {
    const Space& space = plain_runs[size];
    std::size_t branches = 0;
    for (const sim::PointVisits& point : space.points) {
      // Where a pause shows the same race, it is the one that names the line and can be put on real ranks.
      // And a restart on whole files is commoner than one on half a file.
      const bool is_second_choice =
          point.name == detail::points::run_order.name || point.name == "job.killed_saving";
      std::size_t turn = size * 4 + (is_second_choice ? 1 : 0);
      // A library may have dozens of tests to turn, which must not crowd out the rest.
      constexpr std::size_t branches_per_turn = 6;
      if (point.kind == branch::kind) turn += branches++ / branches_per_turn;
      for (Choice& choice : boundary_choices(point, point.ends_at_cut && !older_order)) {
        const std::size_t after_faults = find_variation_kind(point.kind)->is_fault ? 0 : 1;
        // A run that cannot end early costs as much as one for every few of its steps.
        constexpr std::uint64_t steps_per_turn = 16;
        const std::uint64_t cost = older_order ? 0 : lasting_steps(choice, space) / steps_per_turn;
        Plan plan = space.plan;
        plan.choices.push_back(std::move(choice));
        plans.push_back({turn * 2 + after_faults, {point.kind, std::move(plan)}});
        turn += turns_skipped(point) + cost;
      }
    }
  }
  BoundaryPlans ordered{.plans = older_order ? std::vector<Plan>{} : likeliest_turns(plain_runs)};
  const std::size_t likeliest = ordered.plans.size();
  std::erase_if(plans,
                [&](const auto& entry) { return std::ranges::count(ordered.plans, entry.item.plan) != 0; });
  std::vector<Plan> repeats;
  std::set<std::string_view> kinds;
  for (auto& [kind, plan] : in_order(std::move(plans)))
    (!older_order && kinds.insert(kind).second ? ordered.plans : repeats).push_back(std::move(plan));
  ordered.kinds = likeliest + kinds.size();
  std::ranges::move(repeats, std::back_inserter(ordered.plans));
  return ordered;
}

}  // namespace hangfuzz::fuzz
