// The points of the kind `branch`. A name says all that a rank must do, so a saved case needs no survey.
// python/hangfuzz/_variations/branches/plan.py reads them.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <string_view>

#include "hangfuzz/trace/choice.hpp"
#include "hangfuzz/trace/turn_points.hpp"

namespace hangfuzz::fuzz::branch {

inline constexpr std::string_view kind = "branch";
inline constexpr std::int64_t max_turned_visits = 8;

// From that visit on, an operand reads otherwise. The choice's value is for how many visits.
inline std::string turn(std::string_view key, std::uint64_t visit, std::size_t side, std::string_view change,
                        std::string_view holders, std::string_view file) {
  return fmt::format("branch.test:{}:{}:{}{}:{}:{}", key, visit, side == 0 ? 'l' : 'r', change, holders,
                     file);
}

// What a choice at such a point turns.
struct Turn {
  std::string key{};
  std::uint64_t visit = 0;
  std::size_t side = 0;
  std::set<int> ranks{};  // Empty for all.
  std::string file{};

  static std::optional<Turn> of(const Choice& choice) {
    std::istringstream fields{choice.point};
    Turn turn;
    std::string prefix;
    std::string change;
    std::string holders;
    char colon = 0;
    std::getline(std::getline(fields, prefix, ':'), turn.key, ':') >> turn.visit >> colon;
    std::getline(std::getline(std::getline(fields, change, ':'), holders, ':'), turn.file);
    if (prefix != "branch.test") return std::nullopt;
    turn.side = change.starts_with('r') ? 1 : 0;
    std::istringstream listed{holders};
    for (int rank = 0; listed >> rank; listed.ignore()) turn.ranks.insert(rank);
    if (holders.empty()) turn.ranks.insert(choice.rank);
    return turn;
  }
};

// Where the counter is `real`, all its tests read it as `later`.
struct Jump {
  std::string counter{};
  std::int64_t real = 0;
  std::int64_t later = 0;

  [[nodiscard]] std::string point(std::string_view file) const {
    std::string name = counter;
    std::ranges::replace(name, ':', ' ');
    return fmt::format("branch.counter:{}:{}:{}::{}", name, real, later, file);
  }

  static std::optional<Jump> of(const Choice& choice) {
    std::istringstream fields{choice.point};
    Jump jump;
    std::string prefix;
    char colon = 0;
    std::getline(std::getline(fields, prefix, ':'), jump.counter, ':') >> jump.real >> colon >> jump.later;
    return prefix == "branch.counter" ? std::optional{jump} : std::nullopt;
  }
};

inline bool is_turn(const Choice& choice) { return names_a_turn(choice.point); }

// Tells the ranks how to run. No rank visits such a point, so it is never among a finding's choices.
inline Choice mode(std::string_view name, std::string_view argument = "") {
  return {.point = fmt::format("branch.{}{}{}", name, argument.empty() ? "" : ":", argument), .value = true};
}

}  // namespace hangfuzz::fuzz::branch
