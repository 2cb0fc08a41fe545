#include "hangfuzz/fuzz/random_plans.hpp"

#include <rapidcheck/Gen.h>
#include <rapidcheck/Random.h>
#include <rapidcheck/shrinkable/Create.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "hangfuzz/fuzz/extent.hpp"
#include "hangfuzz/loop/points.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::fuzz {
namespace {

using sim::PointSample;
using sim::PointVisits;

// Several delays must stay under a timeout together, and a plan of many faults seldom gets far.
constexpr std::size_t max_choices = 6;

class Dice {
 public:
  explicit Dice(const rc::Random& random) : random_(random) {}

  std::uint64_t below(std::uint64_t bound) { return bound == 0 ? random_.next() : random_.next() % bound; }
  bool one_in(std::uint64_t odds) { return below(odds) == 0; }
  double fraction() { return std::ldexp(static_cast<double>(random_.next() >> 11U), -53); }
  template <class Items>
  const auto& among(const Items& items) {
    return items[below(items.size())];
  }

 private:
  rc::Random random_;
};

// Plans are shrunk by their keyed choices with the finding held fixed, so these generators offer no shrinks.
template <class Draw>
rc::Gen<Plan> plan_generator(Draw draw) {
  return [draw](const rc::Random& random, int /*size*/) {
    Dice dice{random};
    return rc::shrinkable::just(draw(dice));
  };
}

int draw_rank(Dice& dice, const PointVisits& point) {
  if (point.scope == Scope::shared) return no_rank;
  // Loops single out rank 0 and the last, however many there are.
  if (dice.one_in(4)) return dice.one_in(2) ? point.ranks.first() : point.ranks.ranges().back().last;
  auto index = static_cast<int>(dice.below(point.ranks.size()));
  for (const auto [first, last] : point.ranks.ranges()) {
    if (index <= last - first) return first + index;
    index -= last - first + 1;
  }
  return point.ranks.first();
}

PointSample draw_visit(Dice& dice, const PointVisits& point) {
  if (dice.one_in(3)) {
    auto index = dice.below(std::ranges::count(point.samples, true, &PointSample::boundary));
    for (const PointSample& sample : point.samples) {
      if (sample.boundary && index-- == 0) return sample;
    }
  }
  return sample_at(point, dice.below(point.occurrences));
}

Value draw_value(Dice& dice, const PointSample& sample) {
  const Offer& offer = sample.offer;
  if (const auto* flag = std::get_if<bool>(&offer.real))
    return sample.mixed && dice.one_in(3) ? *flag : !*flag;
  if (dice.one_in(2)) {
    const std::vector<Value> values = boundary_values(sample);
    if (!values.empty()) return dice.among(values);
  }
  if (const auto* min = std::get_if<std::int64_t>(&offer.min)) {
    const auto span =
        static_cast<std::uint64_t>(std::get<std::int64_t>(offer.max)) - static_cast<std::uint64_t>(*min);
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(*min) + dice.below(span + 1));
  }
  return std::lerp(as_number(offer.min), as_number(offer.max), dice.fraction());
}

void add_choice(Dice& dice, Plan& plan, const PointVisits& point, int rank) {
  const PointSample sample = draw_visit(dice, point);
  set_choice(plan, {point.name, rank, sample.occurrence, draw_value(dice, sample)});
}

bool is_background(const PointVisits& point) {
  return point.unobserved || point.kind == detail::points::unbuffered.kind;
}

// A random subset of the kinds is on, since one fault that ends every run would hide the others.
std::vector<const PointVisits*> draw_points(Dice& dice, const Space& space) {
  const std::uint64_t salt = dice.below(0);
  std::vector<const PointVisits*> points;
  for (const PointVisits& point : space.points) {
    const std::uint64_t lot = (hash_text(point.kind, salt) >> 20U) % 4;
    if (is_background(point) ? lot == 0 : lot != 0) points.push_back(&point);
  }
  if (points.empty()) points.push_back(&dice.among(space.points));
  return points;
}

// A few independent faults.
rc::Gen<Plan> scattered(const Space& space) {
  return plan_generator([&space](Dice& dice) {
    Plan plan = space.plan;
    const auto points = draw_points(dice, space);
    const std::size_t wanted = 1 + dice.below(3);
    for (std::size_t count = 0; count < wanted || (count < max_choices && dice.one_in(4)); ++count) {
      const PointVisits& point = *dice.among(points);
      add_choice(dice, plan, point, draw_rank(dice, point));
    }
    return plan;
  });
}

// One fault on every rank, each at a time of its own: the counts then agree, and the contents do not.
rc::Gen<Plan> on_every_rank(const Space& space) {
  constexpr int max_ranks = 16;
  return plan_generator([&space](Dice& dice) {
    Plan plan = space.plan;
    const PointVisits& point = *dice.among(draw_points(dice, space));
    if (point.scope == Scope::shared || point.ranks.size() > max_ranks ||
        !find_variation_kind(point.kind)->is_fault) {
      add_choice(dice, plan, point, draw_rank(dice, point));
      return plan;
    }
    const PointSample common = draw_visit(dice, point);
    const Value value = draw_value(dice, common);
    for (const int rank : point.ranks.to_vector()) {
      const std::uint64_t occurrence = std::min(common.occurrence + dice.below(2), point.occurrences - 1);
      set_choice(plan, {point.name, rank, occurrence, value});
    }
    return plan;
  });
}

// Two faults in the same step on different ranks. Recovery code is written for one at a time.
rc::Gen<Plan> coinciding(const Space& space) {
  return plan_generator([&space](Dice& dice) {
    Plan plan = space.plan;
    std::vector<const PointVisits*> points;
    for (const PointVisits& point : space.points) {
      if (point.scope == Scope::local && !is_background(point)) points.push_back(&point);
    }
    if (points.empty()) points = draw_points(dice, space);
    const PointVisits& first = *dice.among(points);
    const int first_rank = draw_rank(dice, first);
    add_choice(dice, plan, first, first_rank);

    const PointVisits& second = *dice.among(points);
    int rank = draw_rank(dice, second);
    while (rank == first_rank && second.ranks.size() > 1) rank = draw_rank(dice, second);
    const Choice& choice = plan.choices.back();
    const PointSample sample = second.occurrences == first.occurrences ? sample_at(second, choice.occurrence)
                                                                       : draw_visit(dice, second);
    set_choice(plan, {second.name, rank, sample.occurrence,
                      &second == &first ? choice.value : draw_value(dice, sample)});
    return plan;
  });
}

// Whether the run that gave `point` took it where the plain run did not go.
bool is_fresh(const PointVisits& point, const Space& plain) {
  const auto before = std::ranges::find(plain.points, point.name, &PointVisits::name);
  return !is_background(point) && (before == plain.points.end() || before->occurrences < point.occurrences ||
                                   before->ranks != point.ranks);
}

// One more choice on top of a plan that changed the calls, preferably at a point that it opened up.
rc::Gen<Plan> one_step_further(const Space& space, const Space& plain) {
  return plan_generator([&space, &plain](Dice& dice) {
    Plan plan = space.plan;
    std::vector<const PointVisits*> points;
    for (const PointVisits& point : space.points) {
      if (is_fresh(point, plain)) points.push_back(&point);
    }
    if (points.empty() || dice.one_in(3)) points = draw_points(dice, space);
    const PointVisits& point = *dice.among(points);
    add_choice(dice, plan, point, draw_rank(dice, point));
    return plan;
  });
}

// Faults that lie far apart do not meet, and each step between them would have to be run. They come a little
// after a boundary, since the steps up to the next are alike, and runs start from there already.
void bring_together(Dice& dice, Plan& plan, const Space& plain) {
  constexpr std::uint64_t near = 16;
  const std::uint64_t earliest = extent_of(plan, plain).first_step;
  std::uint64_t boundary = 0;
  for (const PointVisits& point : plain.points) {
    for (const PointSample& sample : point.samples) {
      const std::uint64_t step = point.step_of(sample.occurrence);
      if (sample.boundary && step <= earliest) boundary = std::max(boundary, step);
    }
  }
  const std::uint64_t first = boundary + ((earliest - boundary) % near);
  for (Choice& choice : plan.choices) {
    const auto point = std::ranges::find(plain.points, choice.point, &PointVisits::name);
    if (point == plain.points.end()) continue;
    const std::uint64_t step = point->step_of(choice.occurrence);
    const std::uint64_t wanted = first + (step - earliest < near ? step - earliest : dice.below(near / 4));
    if (step > wanted)
      choice.occurrence = std::ranges::lower_bound(point->steps, wanted) - point->steps.begin();
  }
}

// The longer a run must be, the more seldom it is made.
bool is_too_dear(Dice& dice, const Plan& plan, const Space& plain) {
  constexpr std::uint64_t steps_worth_a_try = 24;
  const Extent extent = extent_of(plan, plain);
  return extent.lasts &&
         dice.below(plain.steps - std::min(extent.first_step, plain.steps) + 1) > steps_worth_a_try;
}

}  // namespace

struct RandomPlans::State {
  std::span<const Space> plain_runs;
  rc::Random random;
  std::deque<Space> corpus{};

  rc::Gen<Plan> pick_generator(Dice& dice) const {
    if (!corpus.empty() && dice.one_in(3)) {
      const Space& space = dice.among(corpus);
      const auto plain = std::ranges::find(plain_runs, space.plan.world_size,
                                           [](const Space& run) { return run.plan.world_size; });
      return one_step_further(space, *plain);
    }
    // Small jobs are cheaper, and show most faults.
    const Space& plain = plain_runs[std::min(dice.below(plain_runs.size()), dice.below(plain_runs.size()))];
    if (plain.points.empty()) return plan_generator([&plain](Dice& /*dice*/) { return plain.plan; });
    if (dice.one_in(2)) return coinciding(plain);
    return dice.one_in(3) ? on_every_rank(plain) : scattered(plain);
  }
};

RandomPlans::RandomPlans(std::span<const Space> plain_runs, std::uint64_t seed, std::uint64_t block)
    : state_(std::make_unique<State>(State{plain_runs, rc::Random{rc::Random::Key{seed, block, 0, 0}}})) {}

RandomPlans::~RandomPlans() = default;

Plan RandomPlans::next() {
  constexpr int max_draws = 8;
  for (int draws = 1;; ++draws) {
    Dice dice{state_->random.split()};
    Plan plan = state_->pick_generator(dice)(state_->random.split()).value();
    const auto plain = std::ranges::find(state_->plain_runs, plan.world_size,
                                         [](const Space& run) { return run.plan.world_size; });
    if (plain->steps == 0) return plan;
    bring_together(dice, plan, *plain);
    if (draws == max_draws || !is_too_dear(dice, plan, *plain)) return plan;
  }
}

void RandomPlans::steer_towards(Space space) {
  if (!space.points.empty() && space.plan.choices.size() < max_choices)
    state_->corpus.push_back(std::move(space));
}

}  // namespace hangfuzz::fuzz
