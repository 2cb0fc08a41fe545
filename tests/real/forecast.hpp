#pragma once

#include <vector>

#include "real/prediction.hpp"

namespace hangfuzz::testing {

// Whether a rank reads the clock, polls or races.
bool rests_on_timing(const Loop& loop, const Job& job, const Plan& plan);

// The simulator's outcome of one case.
Prediction predict(const Loop& loop, const Job& job, const Plan& plan);

// For each registered loop that is expected to fail: its committed case, or else one that a search finds,
// followed by the same choices made in its fix. A loop that is sound under the back end's rules gives a
// plain run.
std::vector<Prediction> forecast_scenarios(Backend backend);

// Where the committed cases are, one per faulty scenario, under NCCL's rules.
std::filesystem::path committed_case(const std::string& scenario);

}  // namespace hangfuzz::testing
