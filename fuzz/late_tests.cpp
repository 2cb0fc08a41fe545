#include "hangfuzz/fuzz/late_tests.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hangfuzz/fuzz/branch_points.hpp"
#include "hangfuzz/fuzz/moving_tests.hpp"

namespace hangfuzz::fuzz {
namespace {

constexpr double max_counter = 1e15;
constexpr std::int64_t max_periods = 100'000;

struct CounterTest {
  const LoggedTest* test;
  const TestVisit* visit;  // At which the counter is to read otherwise.
  std::size_t side;
  std::int64_t highest;  // That the counter came to.

  [[nodiscard]] const std::string& name() const { return test->names.at(side); }
  [[nodiscard]] std::int64_t real() const { return std::llround(visit->operands->at(side).number); }
  [[nodiscard]] double limit() const { return visit->operands->at(1 - side).number; }
  [[nodiscard]] bool holds_at(std::int64_t counter) const {
    const auto number = static_cast<double>(counter);
    return would_hold(*test, *visit, side == 0 ? std::array{number, limit()} : std::array{limit(), number});
  }
  // For a period: the remainder at which it fires.
  [[nodiscard]] std::int64_t phase() const { return std::llround(limit()); }
};

// An operand that rises from one backward pass to a later one, alike on all ranks, against a fixed one.
std::optional<CounterTest> as_counter(const Surveys& surveys, const std::string& key, std::size_t side) {
  const LoggedTest& test = surveys.base.tests.at(key);
  const std::vector<TestVisit>& visits = test.visits.begin()->second;
  const TestVisit& first = visits.front();
  const auto counter = [&](const TestVisit& visit) { return visit.operands->at(side).number; };
  const double limit = first.operands->at(1 - side).number;
  if ((side == 1 && first.period != 0) || !(std::fabs(limit) < max_counter)) return std::nullopt;
  for (const auto& [rank, others] : test.visits) {
    const auto is_steady = [&](const TestVisit& visit) {
      return visit.operands->at(side).whole && visit.origin == 0 && visit.period == first.period &&
             visit.operands->at(1 - side).number == limit;
    };
    if (!std::ranges::all_of(others, is_steady) || !std::ranges::equal(visits, others, {}, counter, counter))
      return std::nullopt;
  }
  const auto rises = [&](const TestVisit& earlier, const TestVisit& later) {
    return counter(later) > counter(earlier) && later.passes > earlier.passes;
  };
  // The last but one: a step follows it, and other small numbers are unlikely to equal it.
  const TestVisit* chosen = nullptr;
  for (auto visit = visits.begin(); (visit = std::adjacent_find(visit, visits.end(), rises)) != visits.end();
       ++visit)
    chosen = chosen == nullptr && counter(*visit) == 0 ? &*(visit + 1) : &*visit;
  if (chosen == nullptr || operand_moves(surveys, surveys.other_data, key, side)) return std::nullopt;
  const TestVisit& highest =
      surveys.base.skipped_steps ? *chosen : *std::ranges::max_element(visits, {}, counter);
  return CounterTest{&test, chosen, side, std::llround(counter(highest))};
}

// The first value beyond the run at which the test has an outcome that the run never gave it. A period's
// firing at zero does not count, since a test of that often follows.
std::optional<std::int64_t> first_other_outcome(const CounterTest& counter) {
  const auto differs = [&](const TestVisit& visit) {
    return visit.outcome != counter.visit->outcome && visit.operands->at(counter.side).number > 0;
  };
  if (std::ranges::any_of(counter.test->visits.begin()->second, differs)) return std::nullopt;
  const std::int64_t period = counter.visit->period;
  const std::int64_t near = counter.phase();
  for (const std::int64_t value : {near, near + 1, near + period, near + period + 1}) {
    if (value > counter.highest && counter.holds_at(value) != counter.visit->outcome) return value;
  }
  return std::nullopt;
}

std::optional<std::int64_t> first_meeting(const CounterTest& one, const CounterTest& other) {
  const std::int64_t period = one.visit->period;
  const std::int64_t other_period = other.visit->period;
  if (one.name() != other.name() || period == 0 || other_period == 0) return std::nullopt;
  for (std::int64_t count = 0; count <= std::min(other_period, max_periods); ++count) {
    const std::int64_t value = one.phase() + (count * period);
    if (value > 0 && value % other_period == other.phase())
      return value > one.highest ? std::optional{value} : std::nullopt;
  }
  return std::nullopt;
}

sim::PointVisits point_of_jump(const branch::Jump& jump, const CounterTest& counter) {
  const LoggedTest& test = *counter.test;
  sim::PointVisits point;
  point.name = jump.point(test.file);
  point.kind = branch::kind;
  point.scope = Scope::shared;
  point.site = test.site;
  point.occurrences = 1;
  // Another test may read the counter before this step's update.
  point.steps = {static_cast<std::uint32_t>(std::max<std::uint64_t>(counter.visit->steps, 1) - 1)};
  point.samples = {{.offer = {false, false, true}, .boundary = true}};
  return point;
}

// The test's first visit that read the counter as the jump has it.
std::optional<CounterTest> jumped_in(const LoggedTest& test, const branch::Jump& jump) {
  for (const TestVisit& visit : test.visits.begin()->second) {
    for (const std::size_t side : {0, 1}) {
      const CounterTest counter{&test, &visit, side, jump.later};
      if (visit.operands->at(side).number == static_cast<double>(jump.later) &&
          std::fabs(counter.limit()) < max_counter && counter.name() == jump.counter)
        return counter;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<sim::PointVisits> jumps_behind(const Choice& jump, const TestLog& log,
                                           const std::set<std::string>& keys) {
  std::vector<sim::PointVisits> points;
  const auto made = branch::Jump::of(jump);
  if (!made) return points;
  std::int64_t stride = 1;  // So that the period which opened the way fires again.
  for (const auto& [key, test] : log.tests) {
    const auto counter = keys.contains(key) ? std::nullopt : jumped_in(test, *made);
    if (counter && counter->visit->period > stride &&
        made->later % counter->visit->period == counter->phase())
      stride = counter->visit->period;
  }
  for (const std::string& key : keys) {
    const auto counter = jumped_in(log.tests.at(key), *made);
    if (!counter) continue;
    const std::int64_t period = counter->visit->period;
    const std::int64_t first =
        period != 0 ? 1 : std::max<std::int64_t>((counter->phase() - made->later) / stride, 1);
    for (std::int64_t count = first; count <= first + std::clamp<std::int64_t>(period, 1, max_periods);
         ++count) {
      const std::int64_t later = made->later + (count * stride);
      if (counter->holds_at(later) == counter->visit->outcome) continue;
      points.push_back(point_of_jump({made->counter, made->real, later}, *counter));
      break;
    }
  }
  return points;
}

std::vector<sim::PointVisits> jumps_of_counters(const Surveys& surveys) {
  std::vector<CounterTest> counters;
  for (const auto& [key, test] : surveys.base.tests) {
    for (const std::size_t side : {0, 1}) {
      if (const auto counter = as_counter(surveys, key, side)) counters.push_back(*counter);
    }
  }
  std::ranges::sort(counters, {}, [](const CounterTest& counter) { return counter.visit->order; });

  std::vector<sim::PointVisits> points;
  std::set<std::pair<std::string, std::int64_t>> known;
  const auto add = [&](const CounterTest& counter, std::optional<std::int64_t> later) {
    if (!later || !known.emplace(counter.name(), *later).second) return;
    points.push_back(point_of_jump({counter.name(), counter.real(), *later}, counter));
  };
  for (const CounterTest& counter : counters) add(counter, first_other_outcome(counter));
  for (auto one = counters.begin(); one != counters.end(); ++one) {
    for (auto other = one + 1; other != counters.end(); ++other) add(*one, first_meeting(*one, *other));
  }
  return points;
}

}  // namespace hangfuzz::fuzz
