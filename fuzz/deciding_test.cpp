#include "hangfuzz/fuzz/deciding_test.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <span>
#include <tuple>

#include "hangfuzz/fuzz/branch_points.hpp"

namespace hangfuzz::fuzz {
namespace {

constexpr int max_control_runs = 4;
constexpr std::uint64_t to_the_end = std::numeric_limits<std::uint64_t>::max();

// A visit at which two ranks gave a test different outcomes.
struct Parting {
  const std::string* key;
  const LoggedTest* test;
  std::size_t visit;
  std::uint64_t order;
  bool later_outcome;  // That of the rank which came to it second.
  bool is_constant;    // They never agree on it, as on a test of the rank.
  // If they make different calls before they come to it again: the calls made by then.
  std::optional<std::uint64_t> guards_until{};
};

std::optional<Parting> parting_of(const std::string& key, const LoggedTest& test, int rank, int other_rank) {
  if (!test.visits.contains(rank) || !test.visits.contains(other_rank)) return std::nullopt;
  const std::vector<TestVisit>& one = test.visits.at(rank);
  const std::vector<TestVisit>& other = test.visits.at(other_rank);
  const std::size_t both = std::min(one.size(), other.size());
  const bool is_constant = std::ranges::equal(std::span{one}.first(both), std::span{other}.first(both),
                                              std::not_equal_to{}, &TestVisit::outcome, &TestVisit::outcome);
  std::optional<Parting> first;
  for (std::size_t at = 0; at < both; ++at) {
    if (one[at].outcome == other[at].outcome) continue;
    const TestVisit& later = one[at].order > other[at].order ? one[at] : other[at];
    Parting parting{&key, &test, at, later.order, later.outcome, is_constant};
    if (at + 1 == both) {
      parting.guards_until = to_the_end;
    } else if (one[at + 1].calls - one[at].calls != other[at + 1].calls - other[at].calls) {
      parting.guards_until = std::max(one[at + 1].calls, other[at + 1].calls);
    }
    if (parting.guards_until) return parting;
    if (!first) first = parting;
  }
  return first;
}

// Those that guard calls come first, and of them the ones that the data decides.
std::vector<Parting> partings_in(const TestLog& log, const Finding& finding) {
  const int rank = finding.cause.front().ranks.first();
  int other = finding.cause.back().ranks.first();
  for (int next = 0; other == rank && next < finding.world_size; ++next) {
    if (!finding.cause.front().ranks.contains(next) || (next != rank && next + 1 == finding.world_size))
      other = next;
  }
  std::vector<Parting> partings;
  for (const auto& [key, test] : log.tests) {
    const auto parting = parting_of(key, test, rank, other);
    if (parting && (parting->guards_until || !parting->is_constant)) partings.push_back(*parting);
  }
  std::ranges::sort(partings, {}, [&](const Parting& parting) {
    const bool was_turned = std::ranges::any_of(finding.choices, [&](const AppliedChoice& applied) {
      return applied.choice.point.find(*parting.key) != std::string::npos;
    });
    return std::tuple{parting.is_constant && !was_turned, !parting.guards_until, parting.guards_until,
                      to_the_end - parting.order};
  });
  return partings;
}

bool all_ranks_agree(const TestLog& log, const std::string& key) {
  const auto found = log.tests.find(key);
  if (found == log.tests.end() || found->second.visits.size() < 2) return false;
  const auto& visits = found->second.visits;
  return std::ranges::all_of(visits, [&](const auto& of_rank) {
    return std::ranges::equal(of_rank.second, visits.begin()->second, {}, &TestVisit::outcome,
                              &TestVisit::outcome);
  });
}

std::string operands_of(const LoggedTest& test, const TestVisit& visit) {
  if (!visit.operands) return "";
  std::vector<std::string> parts;
  for (const std::size_t side : {0, 1}) {
    const std::string& name = test.names.at(side);
    const TestOperand& operand = visit.operands->at(side);
    // A literal is in the line already.
    if (name.find_first_not_of("0123456789.e+-") == std::string::npos) continue;
    parts.push_back(operand.whole ? fmt::format("{} is {:.0f}", name, operand.number)
                                  : fmt::format("{} is {:.6g}", name, operand.number));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void add_sides(const Parting& parting, std::vector<Decision>& decided) {
  constexpr std::size_t max_sides = 8;
  std::vector<Decision> sides;
  for (const auto& [rank, visits] : parting.test->visits) {
    if (visits.size() <= parting.visit) continue;
    const TestVisit& visit = visits[parting.visit];
    const std::string operands =
        parting.test->visits.size() <= max_sides ? operands_of(*parting.test, visit) : "";
    auto side = std::ranges::find_if(sides, [&](const Decision& known) {
      return known.outcome == visit.outcome && known.operands == operands;
    });
    if (side == sides.end())
      side = sides.insert(side,
                          {.site = parting.test->site,
                           .outcome = visit.outcome,
                           .operands = operands,
                           .visit = fmt::format("{}:{}:{}", *parting.key, visit.number, parting.test->file)});
    side->ranks.insert(rank);
  }
  std::ranges::move(sides, std::back_inserter(decided));
}

}  // namespace

std::vector<Decision> deciding_tests(const Plan& plan, const RunPlan& run) {
  std::set<std::string> library_files;
  TestLogger logger{run, library_files};
  const sim::Outcome logged = logger.discover(plan, branch::mode("explain"));
  if (!logged.finding || logged.finding->cause.empty()) return {};

  int control_runs = 0;
  const auto is_confirmed = [&](const Parting& parting) {
    if (++control_runs > max_control_runs) return false;
    sim::Outcome control = logger.run(plan, {branch::mode("explain"), branch::mode("agree", *parting.key)});
    // A rank may be unable to follow the first, as into loading a file that it lacks.
    if (control.finding ? control.finding->kind == Verdict::crash : !control.handled.empty()) {
      const std::string forced =
          fmt::format("{}:{}:{:d}", *parting.key, parting.visit, parting.later_outcome);
      control = logger.run(plan, {branch::mode("explain"), branch::mode("agree", forced)});
    }
    if (!control.finding) return control.handled.empty() || control.calls > logged.calls;
    // The job may have another bug further on.
    return control.calls > logged.calls && identity_of(*control.finding) != identity_of(*logged.finding);
  };
  std::vector<Parting> partings = partings_in(logged.tests, *logged.finding);
  // A test that is met once looks like a test of the rank, unless the ranks agree on it without the faults.
  if (partings.size() > 1 && partings.front().is_constant && !plan.choices.empty()) {
    Plan plain = plan;
    plain.choices.clear();
    const TestLog unvaried = logger.run(plain, {branch::mode("explain")}).tests;
    std::ranges::stable_partition(
        partings, [&](const Parting& parting) { return all_ranks_agree(unvaried, *parting.key); });
  }
  const auto deciding = std::ranges::find_if(partings, is_confirmed);
  std::vector<Decision> decided;
  if (deciding == partings.end()) return decided;
  add_sides(*deciding, decided);

  // A test that only counts or sets a flag may have set the ranks apart before it.
  const Parting* earliest = &*deciding;
  for (const Parting& parting : std::span{deciding + 1, partings.end()}) {
    if (!parting.is_constant && !deciding->is_constant && parting.order < earliest->order)
      earliest = &parting;
  }
  if (earliest != &*deciding && is_confirmed(*earliest)) add_sides(*earliest, decided);
  return decided;
}

}  // namespace hangfuzz::fuzz
