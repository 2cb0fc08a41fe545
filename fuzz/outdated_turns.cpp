#include "hangfuzz/fuzz/outdated_turns.hpp"

#include <algorithm>

#include "hangfuzz/fuzz/branch_points.hpp"

namespace hangfuzz::fuzz {
namespace {

using Values = std::vector<std::pair<double, std::uint64_t>>;

// The operand at each visit, if a turned rank and another have the same throughout.
std::optional<Values> shared_values(const branch::Turn& turn, const TestLog& log) {
  const auto test = log.tests.find(turn.key);
  if (test == log.tests.end()) return std::nullopt;
  std::vector<Values> turned;
  std::vector<Values> others;
  for (const auto& [rank, visits] : test->second.visits) {
    Values& values = (turn.ranks.contains(rank) ? turned : others).emplace_back();
    for (const TestVisit& visit : visits) {
      if (visit.operands)
        values.emplace_back(visit.operands->at(turn.side).number, turn.side == 0 ? visit.origin : 0);
    }
  }
  const auto shared = std::ranges::find_first_of(turned, others);
  return shared == turned.end() ? std::nullopt : std::optional{*shared};
}

// Counts may be equal by chance, so the value must also move, and do so on both ranks alike.
bool is_outdated(const branch::Turn& turn, const Plan& rest, const RunPlan& run) {
  const auto shared_in = [&](const char* survey) {
    Plan logging = rest;
    // The last of these keeps the script's output from being shown twice.
    logging.choices.insert(
        logging.choices.end(),
        {branch::mode("survey", survey), branch::mode("watch", turn.file), branch::mode("explain")});
    return shared_values(turn, run(logging).tests);
  };
  const std::optional<Values> base = turn.ranks.empty() ? std::nullopt : shared_in("base");
  if (!base) return false;
  for (const char* survey : {"data", "clock and host"}) {
    if (const auto other = shared_in(survey); other != base) return other.has_value();
  }
  return false;
}

}  // namespace

Plan without_outdated_turns(Plan plan, const RunPlan& run) {
  for (std::size_t index = 0; index < plan.choices.size();) {
    const auto turn = branch::Turn::of(plan.choices[index]);
    Plan rest = plan;
    rest.choices.erase(rest.choices.begin() + static_cast<std::ptrdiff_t>(index));
    if (turn && is_outdated(*turn, rest, run)) {
      plan = std::move(rest);
    } else {
      ++index;
    }
  }
  return plan;
}

}  // namespace hangfuzz::fuzz
