#include "hangfuzz/fuzz/moving_tests.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <ranges>
#include <tuple>

#include "hangfuzz/fuzz/branch_points.hpp"

namespace hangfuzz::fuzz {
namespace {

constexpr double no_bound = std::numeric_limits<double>::infinity();

// A rank may keep a double of what it has sent the others as a float.
double as_sent(double number) {
  return std::fabs(number) < (1U << 24U) ? static_cast<float>(number) : number;
}

// One operand at one visit.
struct Use {
  const std::string* key;
  const LoggedTest* test;
  int rank;
  const TestVisit* visit;
  std::size_t side;

  [[nodiscard]] const TestOperand& own() const { return visit->operands->at(side); }
  [[nodiscard]] const TestOperand& other() const { return visit->operands->at(1 - side); }
  [[nodiscard]] std::pair<double, std::uint64_t> value() const {
    return {as_sent(own().number), side == 0 ? visit->origin : 0};
  }
  [[nodiscard]] bool flips_at(double number) const {
    const std::array operands =
        side == 0 ? std::array{number, other().number} : std::array{other().number, number};
    return would_hold(*test, *visit, operands) != visit->outcome;
  }
};

std::vector<Use> uses_in(const TestLog& log, const std::string& key, std::size_t side) {
  std::vector<Use> uses;
  const auto found = log.tests.find(key);
  if (found == log.tests.end()) return uses;
  for (const auto& [rank, visits] : found->second.visits) {
    for (const TestVisit& visit : visits) {
      if (!std::isnan(visit.operands->at(side).number))
        uses.push_back({&found->first, &found->second, rank, &visit, side});
    }
  }
  return uses;
}

// A count divided by a count, as an accuracy is.
bool is_share(double number) {
  constexpr int max_denominator = 1024;
  for (int denominator = 1; number >= 0 && number <= 1 && denominator <= max_denominator; ++denominator) {
    if (std::fabs(number - (std::round(number * denominator) / denominator)) < 1e-7) return true;
  }
  return false;
}

// Whether the ranks hold the same few whole numbers between them whatever the data, as their places in a
// shared shuffle. Such a number is a role.
bool are_dealt_out(const std::vector<Use>& before, const std::vector<Use>& after) {
  const auto by_visit = [](const std::vector<Use>& uses) {
    std::multiset<std::tuple<std::uint64_t, double, std::uint64_t>> numbers;
    for (const Use& use : uses) numbers.emplace(use.visit->number, use.own().number, use.visit->origin);
    return numbers;
  };
  return std::ranges::all_of(before, [](const Use& use) { return use.own().whole; }) &&
         by_visit(before) == by_visit(after);
}

// The variables in an operand's text.
std::set<std::string> variables_in(const std::string& text) {
  std::set<std::string> names;
  std::string name;
  for (const char letter : text + ' ') {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_') {
      name += letter;
      continue;
    }
    if (!name.empty() && letter != '(' && std::isdigit(static_cast<unsigned char>(name.front())) == 0)
      names.insert(name);
    name.clear();
  }
  return names;
}

std::uint32_t first_step_of(const LoggedTest& test, std::uint64_t number) {
  std::uint64_t step = std::numeric_limits<std::uint32_t>::max();
  for (const auto& [rank, visits] : test.visits) {
    const auto visit = std::ranges::find(visits, number, &TestVisit::number);
    if (visit != visits.end()) step = std::min(step, visit->steps);
  }
  return static_cast<std::uint32_t>(step);
}

struct Range {
  double low = -no_bound;
  double high = no_bound;
};

struct Turn {
  Use use;  // The first test of the value that must see it changed.
  std::string change;
  RankSet holders;
  std::int64_t visits = 1;
};

class Turner {
 public:
  explicit Turner(const Surveys& surveys) : surveys_(surveys) {
    for (const auto& [key, test] : surveys.base.tests) {
      for (const std::size_t side : {0, 1}) {
        if (!moves_with_data(key, side) && !operand_moves(surveys, surveys.other_host, key, side)) continue;
        moving_.emplace(key, side);
        for (const Use& use : uses_in(surveys.base, key, side)) by_value_[use.value()].push_back(use);
      }
    }
  }

  [[nodiscard]] std::vector<sim::PointVisits> points(const std::set<std::string>& keys) const {
    std::vector<Turn> turns;
    for (const auto& [key, side] : moving_) {
      if (!keys.contains(key) || (side == 1 && has_turn(turns, key))) continue;
      const Range range = range_of(key, side);
      for (const bool outcome : {false, true}) {
        if (auto turn = best_turn(key, side, outcome, range)) turns.push_back(*std::move(turn));
      }
    }
    std::ranges::sort(turns, {}, [](const Turn& turn) { return turn.use.visit->order; });
    std::vector<sim::PointVisits> points;
    for (const Turn& turn : turns) {
      sim::PointVisits point = point_of(turn);
      if (std::ranges::count(points, point.name, &sim::PointVisits::name) == 0)
        points.push_back(std::move(point));
    }
    return points;
  }

 private:
  static bool has_turn(const std::vector<Turn>& turns, const std::string& key) {
    return !turns.empty() && *turns.back().use.key == key;
  }

  [[nodiscard]] bool moves_with_data(const std::string& key, std::size_t side) const {
    const std::vector<Use> uses = uses_in(surveys_.base, key, side);
    if (surveys_.is_partial && !surveys_.other_data.tests.contains(key))
      return std::ranges::any_of(
          uses, [&](const Use& use) { return use.own().distinctive && use.value() != uses.front().value(); });
    return operand_moves(surveys_, surveys_.other_data, key, side) &&
           !are_dealt_out(uses, uses_in(surveys_.other_data, key, side));
  }

  // What the operand can come to, as far as its values show. It keeps its sign, and a share stays one.
  [[nodiscard]] Range range_of(const std::string& key, std::size_t side) const {
    std::vector<Use> uses = uses_in(surveys_.base, key, side);
    if (!moves_with_data(key, side)) {
      // A duration is above zero. The time that is left falls as the clock runs, to zero and below.
      const std::vector<Use> later = uses_in(surveys_.other_host, key, side);
      const bool is_duration =
          uses.front().own().number > 0 && later.front().own().number > uses.front().own().number;
      return {.low = is_duration ? std::numeric_limits<double>::min() : -no_bound};
    }
    std::ranges::copy(uses_in(surveys_.other_data, key, side), std::back_inserter(uses));
    const auto all = [&](auto holds) {
      return std::ranges::all_of(uses, [&](const Use& use) { return holds(use.own().number); });
    };
    Range range;
    if (all([](double number) { return number >= 0; })) {
      range.low = 0;
    } else if (all([](double number) { return number <= 0; })) {
      range.high = 0;
    }
    if (all([](double number) { return number == std::floor(number); })) return range;
    for (const double whole : {100.0, 1.0}) {
      if (all([&](double number) { return is_share(number / whole); })) range.high = whole;
    }
    return range;
  }

  // How to change the operand so that the outcome is the other, and the number that it then is.
  static std::optional<std::pair<std::string, double>> change_for(const Use& use, const Range& range) {
    const double limit = use.other().number;
    std::vector<std::pair<std::string, double>> changes;
    if (use.visit->period != 0 && use.side == 0) {
      const auto period = static_cast<double>(use.visit->period);
      const double next_period = (std::floor(use.own().number / period) + 1) * period;
      for (const double number : {next_period + limit, use.own().number + 1, next_period, next_period - 1})
        changes.emplace_back(fmt::format("{}", number), number);
    } else if (use.visit->period == 0) {
      const double step =
          use.own().whole && use.other().whole
              ? 1
              : std::max({std::min(std::fabs(limit), 1.0) * 1e-3, std::fabs(limit) * 1e-12, 1e-12});
      changes = {{">", limit + step}, {"<", limit - step}, {"=", limit}};
    }
    for (const auto& change : changes) {
      const double number = change.second;
      if (std::isfinite(number) && number >= range.low && number <= range.high && use.flips_at(number))
        return change;
    }
    return std::nullopt;
  }

  static bool is_about_then(const Use& left, const Use& right) {
    return std::max(left.visit->passes, right.visit->passes) -
               std::min(left.visit->passes, right.visit->passes) <=
           1;
  }

  // Two equal numbers of which either is a small or round one are the same value only under one name.
  static bool is_same_value(const Use& left, const Use& right) {
    if (left.own().distinctive || (left.rank != right.rank && !left.own().whole)) return true;
    if (left.key == right.key) return left.visit->number == right.visit->number;
    return left.test->names.at(left.side) == right.test->names.at(right.side) && is_about_then(left, right);
  }

  // The ranks that hold the value at this visit of this test. Nothing if one has it only elsewhere, where it
  // would not be turned, or compares it with something else.
  [[nodiscard]] std::optional<RankSet> holders_of(const Use& use) const {
    std::set<int> here;
    std::set<int> elsewhere;
    for (const Use& other : by_value_.at(use.value())) {
      if (!is_same_value(use, other)) continue;
      const bool is_here =
          other.key == use.key && other.side == use.side && other.visit->number == use.visit->number;
      if (is_here && as_sent(other.other().number) != as_sent(use.other().number)) return std::nullopt;
      (is_here ? here : elsewhere).insert(other.rank);
    }
    if (!std::ranges::includes(here, elsewhere)) return std::nullopt;
    RankSet holders;
    for (const int rank : here) holders.insert(rank);
    return holders;
  }

  // Other ranks act on the real number, which they have received or voted on.
  [[nodiscard]] bool was_sent(const Use& use) const {
    const std::uint64_t passes = use.visit->passes;
    const auto next =
        surveys_.base.sent.lower_bound({use.own().number, passes - std::min<std::uint64_t>(passes, 1)});
    return next != surveys_.base.sent.end() && next->first == use.own().number && next->second <= passes + 1;
  }

  // As in `size == max_size`: the other operand may have been computed from this one, by a collective.
  [[nodiscard]] bool faces_a_result(const Use& use, const RankSet& holders) const {
    if (!moving_.contains({*use.key, 1 - use.side}) || !moves_with_data(*use.key, 1 - use.side)) return false;
    if (use.test->comparison == "eq" || use.test->comparison == "ne") return true;
    const Use limit{use.key, use.test, use.rank, use.visit, 1 - use.side};
    if (limit.value() == use.value() || std::isnan(limit.own().number)) return true;
    return std::ranges::any_of(by_value_.at(limit.value()), [&](const Use& other) {
      return other.key == use.key && other.visit->number == use.visit->number &&
             !holders.contains(other.rank);
    });
  }

  // A rank that makes the test more often than the others, to log it, meets their values at other visits.
  static bool is_out_of_step(const Use& use) {
    const std::vector<TestVisit>& own = use.test->visits.at(use.rank);
    const auto values_of = [&](const std::vector<TestVisit>& visits) {
      std::set<double> values;
      for (const TestVisit& visit : visits) values.insert(as_sent(visit.operands->at(use.side).number));
      return values;
    };
    return std::ranges::any_of(use.test->visits, [&](const auto& entry) {
      const auto& [fewer, more] =
          std::minmax(own, entry.second, [](const auto& a, const auto& b) { return a.size() < b.size(); });
      return fewer.size() != more.size() && std::ranges::includes(values_of(more), values_of(fewer));
    });
  }

  // Another count of the same variable was tested in this step, and a call has followed, which may be a vote
  // on it. The two counts could not be turned in step.
  [[nodiscard]] bool may_follow_a_vote(const Use& use) const {
    const std::string& name = use.test->names.at(use.side);
    const std::set<std::string> variables = use.own().whole ? variables_in(name) : std::set<std::string>{};
    return std::ranges::any_of(moving_, [&](const auto& moving) {
      const LoggedTest& test = surveys_.base.tests.at(moving.first);
      const std::string& other_name = test.names.at(moving.second);
      const auto is_shared = [&](const std::string& variable) { return variables.contains(variable); };
      const auto came_before = [&](const TestVisit& visit) {
        return visit.operands->at(moving.second).whole && visit.passes == use.visit->passes &&
               visit.calls < use.visit->calls;
      };
      return other_name != name && test.visits.contains(use.rank) &&
             std::ranges::any_of(variables_in(other_name), is_shared) &&
             std::ranges::any_of(test.visits.at(use.rank), came_before);
    });
  }

  [[nodiscard]] std::optional<RankSet> may_turn(const Use& use) const {
    auto holders = holders_of(use);
    if (!holders || faces_a_result(use, *holders)) return std::nullopt;
    const bool on_all = holders->size() == surveys_.world_size;
    return on_all || !(was_sent(use) || may_follow_a_vote(use)) ? holders : std::nullopt;
  }

  [[nodiscard]] std::optional<Turn> turn_at(const Use& use, const Range& range) const {
    const auto change = change_for(use, range);
    if (!change) return std::nullopt;
    Turn turn{.use = use, .change = change->first, .holders = {}};
    // A vote on the value may come before the test that acts on it.
    for (const Use& earlier : by_value_.at(use.value())) {
      if (earlier.rank == use.rank && earlier.key != use.key &&
          earlier.visit->order < turn.use.visit->order && is_same_value(use, earlier) &&
          is_about_then(use, earlier) && earlier.flips_at(change->second)) {
        turn = {.use = earlier, .change = fmt::format("{}", change->second), .holders = {}};
      }
    }
    const auto holders = may_turn(turn.use);
    if (!holders) return std::nullopt;
    turn.holders = *holders;
    return turn;
  }

  // On the fewest ranks, since numbers may be equal by chance, and then as early as can be. Rank 0 is special
  // in most jobs, so it comes last.
  [[nodiscard]] std::optional<Turn> best_turn(const std::string& key, std::size_t side, bool outcome,
                                              const Range& range) const {
    std::vector<Use> uses = uses_in(surveys_.base, key, side);
    std::ranges::stable_partition(uses, [](const Use& use) { return use.rank != 0; });
    std::optional<Turn> best;
    for (const Use& use : uses) {
      if (use.visit->outcome != outcome) continue;
      auto turn = turn_at(use, range);
      if (turn && (!best || turn->holders.size() < best->holders.size())) best = std::move(turn);
      if (best && best->holders.size() == 1) break;
    }
    if (!best || (!best->use.own().distinctive && is_out_of_step(best->use))) return std::nullopt;
    // What turned it may last, as a plateau does until the patience runs out.
    const Use& first = best->use;
    for (Use next = first;
         *first.key == key && !first.test->ends_loop && best->visits < branch::max_turned_visits;) {
      if (++next.visit == &first.test->visits.at(first.rank).back() + 1 || std::isnan(next.own().number) ||
          may_turn(next) != best->holders)
        break;
      ++best->visits;
    }
    return best;
  }

  [[nodiscard]] sim::PointVisits point_of(const Turn& turn) const {
    const bool is_local = turn.holders.size() == 1;
    std::vector<int> ranks;
    for (int rank = 0; rank < surveys_.world_size && !is_local; ++rank) {
      if (turn.holders.contains(rank)) ranks.push_back(rank);
    }
    const std::string holders =
        std::ssize(ranks) == surveys_.world_size ? "*" : fmt::format("{}", fmt::join(ranks, ","));
    const Use& use = turn.use;
    sim::PointVisits point;
    point.name = branch::turn(*use.key, use.visit->number, use.side, turn.change, holders, use.test->file);
    point.kind = branch::kind;
    point.scope = is_local ? Scope::local : Scope::shared;
    point.site = use.test->site;
    if (is_local) point.ranks = turn.holders;
    point.occurrences = 1;
    point.steps = {first_step_of(*use.test, use.visit->number)};
    point.samples = {{.offer = {std::int64_t{0}, std::int64_t{0}, turn.visits}, .boundary = true}};
    return point;
  }

  const Surveys& surveys_;
  std::set<std::pair<std::string, std::size_t>> moving_;  // By key and side.
  std::map<std::pair<double, std::uint64_t>, std::vector<Use>> by_value_;
};

}  // namespace

bool would_hold(const LoggedTest& test, const TestVisit& visit, std::array<double, 2> operands) {
  auto [left, right] = operands;
  if (const auto period = static_cast<double>(visit.period); period != 0)
    left -= std::floor(left / period) * period;
  if (test.comparison == "lt") return left < right;
  if (test.comparison == "le") return left <= right;
  if (test.comparison == "gt") return left > right;
  if (test.comparison == "ge") return left >= right;
  return (left == right) == (test.comparison == "eq");
}

bool operand_moves(const Surveys& surveys, const TestLog& other, const std::string& key, std::size_t side) {
  const std::vector<Use> before = uses_in(surveys.base, key, side);
  const std::vector<Use> after = uses_in(other, key, side);
  // The size of an array is no part of what `all` tests.
  if (before.empty() || (side == 1 && before.front().visit->origin != 0)) return false;
  // With other visits than before, the same values may only have shifted.
  if (before.size() == after.size()) return !std::ranges::equal(before, after, {}, &Use::value, &Use::value);
  std::set<std::pair<double, std::uint64_t>> known;
  for (const Use& use : before) known.insert(use.value());
  return std::ranges::any_of(after, [&](const Use& use) { return !known.contains(use.value()); });
}

std::vector<sim::PointVisits> turns_of_moving_tests(const Surveys& surveys,
                                                    const std::set<std::string>& keys) {
  return Turner{surveys}.points(keys);
}

}  // namespace hangfuzz::fuzz
