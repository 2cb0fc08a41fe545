#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "hangfuzz/reports/advice.hpp"
#include "support/simulate.hpp"

namespace hangfuzz::testing {

// What `hangfuzz run` would report.
inline Result result_of(Backend backend, int ranks, Body body, std::vector<Choice> choices = {}) {
  sim::Simulator simulator{Loop{.name = "test", .body = std::move(body)}, Job{.backend = backend}};
  const auto outcome = simulator.run({ranks, std::move(choices)}, {.window = 256, .keep_trace = true});
  Result result{
      .command = "run", .job = {.target = "test", .backend = backend}, .runs = 1, .calls = outcome.calls};
  if (outcome.finding) {
    result.findings.push_back(*outcome.finding);
    reports::advise(result.findings.back());
  } else {
    result.trace = outcome.trace;
  }
  return result;
}

inline ::testing::AssertionResult has(std::string_view text, std::string_view part) {
  const bool found = text.find(part) != std::string_view::npos;
  return ::testing::AssertionResult{found} << "'" << part << (found ? "' is in:\n" : "' is not in:\n")
                                           << text;
}

}  // namespace hangfuzz::testing
