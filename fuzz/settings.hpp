#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hangfuzz/loop/loop.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::fuzz {

struct Progress {
  std::uint64_t runs = 0;
  std::uint64_t calls = 0;
  std::size_t findings = 0;
  bool shrinking = false;
};

struct Settings {
  // For every run.
  std::filesystem::path cases = ".hangfuzz/cases";  // Empty: cases are neither saved nor tried.
  bool show_output = false;                         // Let through what the ranks print.
  bool sandbox = true;                              // Keep a C++ loop from the user's files.
  bool keep_trace = false;                          // Keep the record of a run even if it is large.
  std::size_t window = 0;                           // Calls per rank in that record. 0: as many as is cheap.
  std::uint64_t max_calls = 0;                      // See sim::RunOptions.
  double stall_seconds = 10;                        // CPU time that a rank may use between two calls.
  double control_seconds = 60;  // For all the runs of an UncutControl, and for those that name a test.
  bool may_run_again = true;    // False if a run has effects, which a single run is to have once.

  // For a campaign.
  std::vector<int> world_sizes{2};
  std::uint64_t seed = 1;
  std::optional<std::uint64_t> runs{};  // With neither budget, the loop's own or a default applies.
  std::optional<double> seconds{};
  double default_seconds = 60;
  std::optional<int> exhaustive{};  // Enumerate all with up to this many faults, instead of searching.
  int jobs = 1;
  Shard shard{};
  bool resume = false;  // Go on from where the same campaign was interrupted, if it was.
  std::set<std::string, std::less<>> disabled_kinds{};
  std::set<std::string, std::less<>> silenced_kinds{};  // Those of them whose tests are not turned either.
  std::function<void(const Progress&)> on_progress{};
  bool rejoin = true;  // End a script's run once it has rejoined the plain run.
  // If set, only as many of the jobs are started as have room, by what the plain runs took of these bytes.
  std::function<std::int64_t()> free_memory{};
};

// What is run, and how.
struct Target {
  Loop loop;
  Job job;
  Settings settings;
};

}  // namespace hangfuzz::fuzz
