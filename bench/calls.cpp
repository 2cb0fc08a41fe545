// The simulator's speed beside a bare Boost.Fiber barrier (a mutex and a condition variable).
#include <fmt/core.h>

#include <algorithm>
#include <boost/fiber/barrier.hpp>
#include <boost/fiber/fiber.hpp>
#include <chrono>
#include <functional>
#include <vector>

#include "hangfuzz/sim/simulator.hpp"

namespace {

// Calls per second.
double rate_of(const std::function<std::uint64_t()>& work) {
  const auto start = std::chrono::steady_clock::now();
  const auto calls = static_cast<double>(work());
  return calls / hangfuzz::Seconds{std::chrono::steady_clock::now() - start}.count();
}

std::uint64_t wait_at_barriers(int ranks, std::uint64_t steps) {
  boost::fibers::barrier barrier{static_cast<std::size_t>(ranks)};
  std::vector<boost::fibers::fiber> fibers;
  fibers.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    fibers.emplace_back([&] {
      for (std::uint64_t step = 0; step < steps; ++step) barrier.wait();
    });
  }
  for (auto& fiber : fibers) fiber.join();
  return steps * ranks;
}

std::uint64_t simulate_all_reduces(int ranks, std::uint64_t steps) {
  const auto loops = hangfuzz::registered_loops();
  hangfuzz::sim::Simulator simulator{*std::ranges::find(loops, "all-reduce-loop", &hangfuzz::Loop::name),
                                     {.parameters = {{"steps", std::to_string(steps)}}}};
  return simulator.run({.world_size = ranks}).calls;
}

}  // namespace

int main() {
  constexpr std::uint64_t calls = 4'000'000;
  fmt::print("| Ranks | Simulated calls/s | Fiber barrier waits/s | Ratio |\n|---|---|---|---|\n");
  for (const int ranks : {8, 64, 1024}) {
    // The best of several tries in turn: whatever else the machine does can only slow one down.
    double ours = 0;
    double theirs = 0;
    for (int attempt = 0; attempt < 5; ++attempt) {
      ours = std::max(ours, rate_of([&] { return simulate_all_reduces(ranks, calls / ranks); }));
      theirs = std::max(theirs, rate_of([&] { return wait_at_barriers(ranks, calls / ranks); }));
    }
    fmt::print("| {} | {:.1f} million | {:.1f} million | {:.2f} |\n", ranks, ours / 1e6, theirs / 1e6,
               ours / theirs);
  }
}
