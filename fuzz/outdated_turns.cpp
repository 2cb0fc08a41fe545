#include "hangfuzz/fuzz/outdated_turns.hpp"

#include <algorithm>

#include "hangfuzz/fuzz/branch_points.hpp"

namespace hangfuzz::fuzz {
namespace {

bool is_shared_with_others(const branch::Turn& turn, const TestLog& log) {
  const auto test = log.tests.find(turn.key);
  if (test == log.tests.end()) return false;
  std::vector<std::pair<double, std::uint64_t>> turned;
  std::vector<std::pair<double, std::uint64_t>> others;
  for (const auto& [rank, visits] : test->second.visits) {
    const auto visit = std::ranges::find(visits, turn.visit, &TestVisit::number);
    if (visit == visits.end() || !visit->operands) continue;
    (turn.ranks.contains(rank) ? turned : others)
        .emplace_back(visit->operands->at(turn.side).number, turn.side == 0 ? visit->origin : 0);
  }
  return std::ranges::find_first_of(turned, others) != turned.end();
}

}  // namespace

Plan without_outdated_turns(Plan plan, const RunPlan& run) {
  for (std::size_t index = 0; index < plan.choices.size();) {
    const auto turn = branch::Turn::of(plan.choices[index]);
    Plan rest = plan;
    rest.choices.erase(rest.choices.begin() + static_cast<std::ptrdiff_t>(index));
    const auto is_shared_in = [&](const char* survey) {
      Plan logging = rest;
      // The last of these keeps the script's output from being shown twice.
      logging.choices.insert(
          logging.choices.end(),
          {branch::mode("survey", survey), branch::mode("watch", turn->file), branch::mode("explain")});
      return is_shared_with_others(*turn, run(logging).tests);
    };
    // Counts may be equal by chance, but hardly with other data too.
    if (turn && !turn->ranks.empty() && is_shared_in("base") && is_shared_in("data")) {
      plan = std::move(rest);
    } else {
      ++index;
    }
  }
  return plan;
}

}  // namespace hangfuzz::fuzz
