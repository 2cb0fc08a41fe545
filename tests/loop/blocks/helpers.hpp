#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <hangfuzz/hangfuzz.hpp>

#include "support/simulate.hpp"

namespace hangfuzz::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Runs a loop that must have no finding.
inline sim::Outcome run_clean(int ranks, Body body, std::vector<Choice> choices = {},
                              Backend backend = Backend::nccl) {
  sim::Outcome outcome = simulate(backend, ranks, std::move(body), std::move(choices));
  EXPECT_FALSE(outcome.finding) << finding_of(outcome).summary;
  EXPECT_TRUE(outcome.handled.empty()) << outcome.handled.front().summary;
  return outcome;
}

// The message with which a loop crashes.
inline std::string crash_of(int ranks, Body body) {
  const Finding finding = finding_of(simulate(Backend::nccl, ranks, std::move(body)));
  EXPECT_EQ(finding.kind, Verdict::crash);
  return finding.summary + finding.detail;
}

inline Model small_model(Rank& rank, ModelOptions options = {}) {
  return {rank, {Linear{3, 4}, Linear{4, 2}}, options};
}

inline Batch own_batch(const Rank& rank) { return {.sample = rank.id()}; }

inline double first_weight(const Model& model) { return model.parameters().front().value.read().front(); }
inline double first_gradient(const Model& model) {
  return model.parameters().front().gradient.read().front();
}

}  // namespace hangfuzz::testing
