// A script on real ranks of this machine, under torchrun, with the Flight Recorder on.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hangfuzz/script/script.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::script {

struct RealOptions {
  std::filesystem::path folder{};  // For this job alone. It is created.
  double timeout = 0;              // Seconds that a call may wait.
  bool replay = false;             // Inject the plan, and give unseeded generators their simulated states.
  bool script_spawns = false;
  bool share_gpus = false;
  Settings script{};
};

struct RealEnding {
  // What the ranks themselves said. Their dumps, in `dumps`, can say more.
  std::optional<Finding> finding{};
  std::filesystem::path dumps{};
  std::vector<std::string> notes{};
  std::set<std::string> cut{};  // As in Result.
  bool stopped_a_rank = false;  // At a cut, so that a wait proves nothing.
};

RealEnding run_real(const Job& job, const Plan& plan, const RealOptions& options);

// Weighs what the ranks said against `recorded`, the diagnosis of their dumps if they left any.
Result real_result(const Job& job, const Plan& plan, RealEnding ending,
                   const std::optional<Result>& recorded);

}  // namespace hangfuzz::script
