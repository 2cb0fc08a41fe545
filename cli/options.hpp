// The command line, parsed and not yet acted on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/reports/outputs.hpp"

namespace hangfuzz::cli {

struct Options {
  std::string program{};             // As the user typed it.
  std::vector<std::string> words{};  // All that follows it.
  std::string command{};
  // TARGET and all that follows a script, or the NAMEs, CASE or PATHs.
  std::vector<std::string> operands{};
  bool after_dashes = false;  // `--` comes before TARGET.

  std::string ranks{};           // -n: a number, or for a search a list or a range.
  std::string ranks_per_node{};  // --nproc-per-node, in the same forms.
  std::optional<int> nodes{};
  std::string backend{};
  std::vector<std::string> parameters{};  // KEY=VALUE.

  // These are for scripts.
  std::optional<double> step_time{};
  std::optional<std::uint64_t> steps{};
  std::optional<std::uint64_t> short_epochs{};
  std::optional<std::uint64_t> short_loops{};
  std::optional<std::uint64_t> short_batches{};
  std::optional<std::uint64_t> shape_only{};
  std::vector<std::string> local_disks{};
  bool shrink_model = false;
  bool whole = false;
  bool allow_network = false;
  double patience = 600;
  bool no_sandbox = false;
  bool pdb = false;

  std::optional<std::uint64_t> runs{};
  std::optional<double> seconds{};
  std::uint64_t seed = 1;
  std::optional<int> exhaustive{};
  std::optional<int> jobs{};
  bool no_rejoin = false;
  std::string shard{};
  bool resume = false;
  std::vector<std::string> vary{};
  std::vector<std::string> no_vary{};

  std::string cases = ".hangfuzz/cases";
  std::uint64_t max_calls = 0;
  double stall_seconds = 10;

  bool real = false;  // replay --real.
  std::optional<double> timeout{};
  std::optional<double> time_scale{};
  bool share_gpus = false;

  reports::Outputs outputs{};
  bool frames = false;
  bool coverage = false;
  bool strict = false;
  bool ignore_clocks = false;
};

// Empty if it has answered by itself, as for --help. Throws BadInput.
std::optional<Options> parse_arguments(int argc, const char* const* argv);

}  // namespace hangfuzz::cli
