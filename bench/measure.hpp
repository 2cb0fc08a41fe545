// What the benchmarks of the simulator share.
#pragma once

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

#include "hangfuzz/fuzz/campaign.hpp"

namespace hangfuzz::bench {

struct Cost {
  double seconds = std::numeric_limits<double>::infinity();
  double calls = 0;
  double bytes = 0;  // The peak of resident memory, with the page tables at the end.

  [[nodiscard]] double rate() const { return calls / seconds; }
};

// CPU time is user and system time, with that of the workers. Other load on the machine sways it less.
enum class Time : std::uint8_t { wall, cpu };

// Returns the calls that it made.
using Work = std::function<std::uint64_t()>;

inline double bytes_in_status(const std::string& field) {
  std::ifstream status{"/proc/self/status"};
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stod(line.substr(field.size())) * 1024;
  }
  return 0;
}

inline double seconds_in(const timeval& time) {
  return Seconds{std::chrono::seconds{time.tv_sec} + std::chrono::microseconds{time.tv_usec}}.count();
}

// In a fresh process, so that each try pays for its own memory.
inline Cost cost_of(const Work& work, Time time) {
  void* shared = mmap(nullptr, sizeof(Cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  static_cast<void>(std::fflush(nullptr));
  const pid_t child = fork();
  if (child == 0) {
    const auto start = std::chrono::steady_clock::now();
    const auto calls = static_cast<double>(work());
    const double seconds = Seconds{std::chrono::steady_clock::now() - start}.count();
    new (shared) Cost{seconds, calls, bytes_in_status("VmHWM:") + bytes_in_status("VmPTE:")};
    _exit(0);
  }
  int status = 0;
  rusage used{};
  if (wait4(child, &status, 0, &used) != child || status != 0) throw std::runtime_error{"a benchmark failed"};
  Cost cost = *static_cast<Cost*>(shared);
  if (time == Time::cpu) cost.seconds = seconds_in(used.ru_utime) + seconds_in(used.ru_stime);
  munmap(shared, sizeof(Cost));
  return cost;
}

// Whatever else the machine does can only slow a try down.
inline Cost best_of(const Work& work, int tries) {
  Cost best;
  for (int attempt = 0; attempt < tries; ++attempt)
    best = std::ranges::min(best, cost_of(work, Time::cpu), {}, &Cost::seconds);
  return best;
}

// The best of several tries in turn.
inline std::pair<Cost, Cost> compare(const Work& ours, const Work& theirs, int tries = 5,
                                     Time time = Time::cpu) {
  std::pair<Cost, Cost> best;
  const auto seconds = &Cost::seconds;
  for (int attempt = 0; attempt < tries; ++attempt) {
    best.first = std::ranges::min(best.first, cost_of(ours, time), {}, seconds);
    best.second = std::ranges::min(best.second, cost_of(theirs, time), {}, seconds);
  }
  return best;
}

inline fuzz::Target target_named(const std::string& name, Parameters parameters, int ranks) {
  const auto loops = registered_loops();
  const Loop& loop = *std::ranges::find(loops, name, &Loop::name);
  return {.loop = loop,
          .job = {.target = name, .backend = loop.options.backend, .parameters = std::move(parameters)},
          .settings = {.cases = {}, .world_sizes = {ranks}}};
}

inline void print_heading() {
  fmt::print("| Work | Beside | Ours | Theirs | Ratio | Target |\n|---|---|---|---|---|---|\n");
}

inline void print_row(std::string_view work, std::string_view peer, std::pair<double, double> figures,
                      std::string_view unit, std::string_view target) {
  const auto [ours, theirs] = figures;
  fmt::print("| {} | {} | {:.3g} {} | {:.3g} | {:.3g} | {} |\n", work, peer, ours, unit, theirs,
             ours / theirs, target);
}

}  // namespace hangfuzz::bench
