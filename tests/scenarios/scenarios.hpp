// Short verbs for tests of the registered scenarios.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "hangfuzz/fuzz/campaign.hpp"
#include "hangfuzz/sim/simulator.hpp"

namespace hangfuzz::testing {

inline Loop scenario(const std::string& name) {
  for (Loop& loop : registered_loops()) {
    if (loop.name == name) return loop;
  }
  throw std::logic_error{"there is no scenario " + name};
}

inline std::vector<std::string> faulty_scenarios() {
  std::vector<std::string> names;
  for (const Loop& loop : registered_loops()) {
    if (loop.options.expect != Verdict::ok) names.push_back(loop.name);
  }
  return names;
}

// As the loop declares itself, and leaving no cases behind.
inline fuzz::Target target_for(const Loop& loop) {
  return {.loop = loop,
          .job = {.target = loop.name, .backend = loop.options.backend},
          .settings = {.cases = {}, .world_sizes = loop.options.ranks}};
}

inline sim::Outcome run_scenario(const std::string& name, const Plan& plan) {
  const Loop loop = scenario(name);
  sim::Simulator simulator{loop, target_for(loop).job};
  return simulator.run(plan, {.window = sim::recording_window(plan.world_size)});
}

inline std::string first_summary(const Result& result) {
  if (result.verdict() == Verdict::ok) return "no finding";
  const Finding& finding = result.findings.empty() ? result.inconclusive.front() : result.findings.front();
  std::string text = finding.summary;
  for (const AppliedChoice& choice : finding.choices) text += "; " + choice.story;
  return text;
}

// For GoogleTest, which takes no dashes.
inline std::string test_name(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace hangfuzz::testing
