// What a command comes to, over one result or a suite.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "hangfuzz/reports/report.hpp"

namespace hangfuzz::reports {

enum class Outcome : std::uint8_t { passed, failed, inconclusive };

// One failure outweighs any number of results without a verdict.
inline Outcome outcome_of(std::span<const Report> all) {
  const auto failed = [](const Report& report) {
    return !report.passed() && report.result.verdict() != Verdict::inconclusive;
  };
  if (std::ranges::any_of(all, failed)) return Outcome::failed;
  return std::ranges::all_of(all, &Report::passed) ? Outcome::passed : Outcome::inconclusive;
}

}  // namespace hangfuzz::reports
