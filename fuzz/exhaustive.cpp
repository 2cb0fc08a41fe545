#include "hangfuzz/fuzz/exhaustive.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "hangfuzz/loop/points.hpp"

namespace hangfuzz::fuzz {
namespace {

using detail::points::pause;
using detail::points::run_order;
using detail::points::unbuffered;

constexpr std::uint64_t widest_whole_range = 64;

struct ByChoices {
  bool operator()(const std::vector<Choice>& left, const std::vector<Choice>& right) const {
    const auto fields = [](const Choice& choice) {
      return std::tuple_cat(key_of(choice), std::tie(choice.value));
    };
    return std::ranges::lexicographical_compare(left, right, {}, fields, fields);
  }
};

// Sets of choices, each sorted by key.
using Combinations = std::set<std::vector<Choice>, ByChoices>;

class Enumerator {
 public:
  Enumerator(int world_size, int faults, const Surveyor& run)
      : world_size_(world_size), faults_(faults), run_(&run) {}

  Enumeration run() && {
    level_.insert(std::vector<Choice>{});
    for (used_ = 0; used_ <= faults_ && !level_.empty() && !found_; ++used_) {
      pending_.assign(level_.rbegin(), level_.rend());
      while (!pending_.empty()) {
        const std::vector<Choice> combination = std::move(pending_.back());
        pending_.pop_back();
        if (!try_every_schedule(combination)) return std::move(result_);
      }
      level_ = std::exchange(next_level_, {});
    }
    result_.complete = true;
    return std::move(result_);
  }

 private:
  // A depth-first walk over the runs' decisions to pause. A child flips one that comes after all of its
  // parent's, so each sequence of decisions is made once.
  bool try_every_schedule(const std::vector<Choice>& combination) {
    struct Schedule {
      Plan plan;
      std::size_t decided;
    };
    std::vector<Schedule> schedules{{{world_size_, combination}, 0}};
    while (!schedules.empty()) {
      const Schedule schedule = std::move(schedules.back());
      schedules.pop_back();
      const auto outcome = (*run_)(schedule.plan);
      if (!outcome) return false;
      found_ |= outcome->finding && outcome->finding->kind != Verdict::inconclusive;
      // Such a pause left the order of the accesses as it was, and the schedule without it covers all that
      // follows.
      if (outcome->futile_pause) continue;
      if (!outcome->finding) extend(combination, *outcome);
      if (std::ranges::find(outcome->points, pause.name, &sim::PointVisits::name) == outcome->points.end())
        continue;
      for (std::size_t decision = schedule.decided; decision < outcome->races.size(); ++decision) {
        const auto [rank, occurrence] = outcome->races[decision];
        Schedule& child = schedules.emplace_back(Schedule{schedule.plan, decision + 1});
        child.plan.choices.push_back({std::string{pause.name}, rank, occurrence, true});
      }
    }
    return true;
  }

  void extend(const std::vector<Choice>& combination, const sim::Outcome& outcome) {
    // If a choice changed nothing, this run is that of a smaller combination.
    for (const Choice& choice : combination) {
      if (!was_applied(choice, outcome.applied)) return;
    }
    for (const sim::PointVisits& point : outcome.points) {
      // What NCCL may do and which rank goes first are no faults, and count for nothing.
      const bool free = point.kind == unbuffered.kind || point.name == run_order.name;
      if (point.name == pause.name || (point.unobserved && point.kind != unbuffered.kind) ||
          (!free && used_ == faults_))
        continue;
      const std::vector<int> ranks =
          point.scope == Scope::shared ? std::vector{no_rank} : point.ranks.to_vector();
      for (std::uint64_t occurrence = 0; occurrence < point.occurrences; ++occurrence) {
        for (const Value& value : values_at(point, occurrence)) {
          for (const int rank : ranks) add(combination, {point.name, rank, occurrence, value}, free);
        }
      }
    }
  }

  std::vector<Value> values_at(const sim::PointVisits& point, std::uint64_t occurrence) {
    const sim::PointSample sample = sample_at(point, occurrence);
    if (std::holds_alternative<bool>(sample.offer.real)) return boundary_values(sample);
    const auto* min = std::get_if<std::int64_t>(&sample.offer.min);
    const double width = as_number(sample.offer.max) - as_number(sample.offer.min);
    if (min == nullptr || width > widest_whole_range) {
      result_.sampled_points.insert(point.name);
      return boundary_values(sample);
    }
    std::vector<Value> values;
    for (std::int64_t above = 0; above <= std::get<std::int64_t>(sample.offer.max) - *min; ++above) {
      if (sample.mixed || Value{*min + above} != sample.offer.real) values.emplace_back(*min + above);
    }
    return values;
  }

  void add(std::vector<Choice> combination, Choice choice, bool free) {
    const auto place = std::ranges::lower_bound(combination, key_of(choice), {}, key_of);
    if (place != combination.end() && key_of(*place) == key_of(choice)) return;
    combination.insert(place, std::move(choice));
    if (!free) {
      next_level_.insert(std::move(combination));
    } else if (level_.insert(combination).second) {
      pending_.push_back(std::move(combination));
    }
  }

  int world_size_;
  int faults_;
  const Surveyor* run_;
  int used_ = 0;  // The number of faults in this level's combinations.
  Combinations level_;
  Combinations next_level_;
  std::vector<std::vector<Choice>> pending_;
  bool found_ = false;
  Enumeration result_;
};

}  // namespace

Enumeration enumerate(int world_size, int faults, const Surveyor& run) {
  return Enumerator{world_size, faults, run}.run();
}

}  // namespace hangfuzz::fuzz
