// Runs to the first finding, for each faulty scenario over 100 seeds: the search beside uniform random
// choice.
#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "hangfuzz/fuzz/campaign.hpp"
#include "hangfuzz/fuzz/space.hpp"

namespace {

using namespace hangfuzz;

constexpr std::uint64_t seeds = 100;
constexpr std::uint64_t give_up = 20'000;

std::vector<int> sizes_of(const Loop& loop) {
  return loop.options.ranks.empty() ? std::vector{2} : loop.options.ranks;
}

Value uniform_value(const Offer& offer, std::mt19937_64& random) {
  if (const auto* flag = std::get_if<bool>(&offer.real)) return !*flag;
  if (const auto* min = std::get_if<std::int64_t>(&offer.min)) {
    return std::uniform_int_distribution{*min, std::get<std::int64_t>(offer.max)}(random);
  }
  return std::uniform_real_distribution{as_number(offer.min), as_number(offer.max)}(random);
}

// The peer. After the same plain runs, each plan has one to three choices. Point, rank, visit and value are
// uniform among those that any run so far has shown.
std::uint64_t uniform_runs(sim::Simulator& simulator, const std::vector<int>& sizes, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::vector<std::vector<sim::PointVisits>> known(sizes.size());
  for (std::uint64_t run = 1; run < give_up; ++run) {
    const std::size_t size = run <= sizes.size() ? run - 1 : random() % sizes.size();
    auto& points = known[size];
    Plan plan{.world_size = sizes[size]};
    for (std::uint64_t left = points.empty() ? 0 : 1 + random() % 3; left > 0; --left) {
      const sim::PointVisits& point = points[random() % points.size()];
      const sim::PointSample sample = fuzz::sample_at(point, random() % point.occurrences);
      const std::vector<int> ranks =
          point.scope == Scope::shared ? std::vector{no_rank} : point.ranks.to_vector();
      fuzz::set_choice(plan, {point.name, ranks[random() % ranks.size()], sample.occurrence,
                              uniform_value(sample.offer, random)});
    }
    const sim::Outcome outcome = simulator.run(plan, {.survey_points = true});
    if (outcome.finding) return run;
    for (const sim::PointVisits& point : outcome.points) {
      if (std::ranges::find(points, point.name, &sim::PointVisits::name) == points.end())
        points.push_back(point);
    }
  }
  return give_up;
}

std::pair<std::uint64_t, std::size_t> searched_runs(const Loop& loop, const Job& job, std::uint64_t seed) {
  // A budget only cuts the same sequence of plans short, so a small one is tried first.
  for (std::uint64_t budget = 16;; budget = std::min(budget * 8, give_up)) {
    const Result result = fuzz::run_campaign(
        {loop, job, {.cases = {}, .world_sizes = sizes_of(loop), .seed = seed, .runs = budget}});
    if (!result.findings.empty())
      return {result.findings.front().first_run, result.findings.front().choices.size()};
    if (budget == give_up) return {give_up, 0};
  }
}

}  // namespace

int main() {
  fmt::print(
      "| Scenario | Choices | Median | Worst | Uniform median | Uniform worst | Ratio of medians "
      "|\n|---|---|---|---|---|---|---|\n");
  for (const Loop& loop : registered_loops()) {
    if (loop.options.expect == Verdict::ok) continue;
    const Job job{.target = loop.name, .backend = loop.options.backend};
    sim::Simulator simulator{loop, job};
    // Neither has anything to search for.
    if (simulator.run({.world_size = sizes_of(loop).front()}).finding) {
      fmt::print("| {} | 0 | 1 | 1 | 1 | 1 | 1.0 |\n", loop.name);
      continue;
    }
    std::vector<std::uint64_t> ours;
    std::vector<std::uint64_t> theirs;
    std::size_t choices = 0;
    for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
      const auto [runs, needed] = searched_runs(loop, job, seed);
      ours.push_back(runs);
      choices = seed == 1 ? needed : std::min(choices, needed);
      theirs.push_back(uniform_runs(simulator, sizes_of(loop), seed));
    }
    std::ranges::sort(ours);
    std::ranges::sort(theirs);
    fmt::print("| {} | {} | {} | {} | {} | {} | {:.1f} |\n", loop.name, choices, ours[seeds / 2], ours.back(),
               theirs[seeds / 2], theirs.back(),
               static_cast<double>(theirs[seeds / 2]) / static_cast<double>(ours[seeds / 2]));
  }
}
