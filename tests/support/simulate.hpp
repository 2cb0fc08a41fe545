// Short verbs for tests that run a loop once.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "hangfuzz/sim/simulator.hpp"

namespace hangfuzz::testing {

using Body = std::function<void(Rank&)>;

inline sim::Outcome simulate(Backend backend, int ranks, Body body, std::vector<Choice> choices = {}) {
  sim::Simulator simulator{Loop{.name = "test", .body = std::move(body)}, Job{.backend = backend}};
  return simulator.run({ranks, std::move(choices)}, {.window = sim::recording_window(ranks)});
}

inline Verdict verdict_of(const sim::Outcome& outcome) {
  return outcome.finding ? outcome.finding->kind : Verdict::ok;
}

inline Finding finding_of(const sim::Outcome& outcome) {
  if (!outcome.finding) throw std::logic_error{"the run has no finding"};
  return *outcome.finding;
}

// "0 broadcast, 1-3 barrier".
inline std::string ops_of(const std::vector<RankCall>& sides) {
  std::string text;
  for (const RankCall& side : sides) {
    text += (text.empty() ? "" : ", ") + to_string(side.ranks) + " " + std::string{name_of(side.call.op)};
  }
  return text;
}

}  // namespace hangfuzz::testing
