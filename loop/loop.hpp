#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hangfuzz/loop/rank.hpp"

namespace hangfuzz {

namespace detail {
class RunFiles;
}

// Public: what a loop declares about itself. Name the fields in this order.
struct LoopOptions {
  std::string about{};  // One line, for `list`.
  Backend backend = Backend::nccl;
  std::vector<int> ranks{};      // `run` takes the first; `fuzz` and `suite` search them all. By default 2.
  std::uint64_t runs = 0;        // The budget of `fuzz` and `suite`; 0 leaves it to them.
  Verdict expect = Verdict::ok;  // What `suite` holds it to.
  Parameters parameters{};       // The keys that --set may change, with their defaults.
  // Normally the current device starts as the rank's own GPU. With this it starts as GPU 0, as in PyTorch.
  bool selects_device = false;
};

struct Loop {
  std::string name{};
  LoopOptions options{};
  std::function<void(Rank&)> body{};
  Site site = Site::unknown();
  // Not public. The body only forwards for an outside process, which it watches itself. Runs are then
  // costly: they keep a long record, and the search is frugal.
  bool external = false;
  // Not public. Set if the body shortens the job's epochs: the same job, not cut at all.
  std::function<void(Rank&)> uncut_body{};
  // Not public. Set if the body shortens inner loops: the same job, with those whole.
  std::function<void(Rank&)> body_with_whole_loops{};
  // Not public. Set in a process that is inside the sandbox.
  std::shared_ptr<detail::RunFiles> files{};
};

// Every HANGFUZZ_LOOP of the program, by name. Throws BadInput if two have the same.
std::vector<Loop> registered_loops();

namespace detail {

bool register_loop(std::string name, LoopOptions options, void (*body)(Rank&), Site site = {}) noexcept;

// The loop's defaults with `overrides` applied. Throws BadInput for a key that it does not declare.
Parameters parameters_for(const Loop& loop, const Parameters& overrides);

// Runs one rank from start to end, on any driver.
void run_rank(const Loop& loop, Driver& driver, const Parameters& parameters);

}  // namespace detail
}  // namespace hangfuzz

// Public: defines and registers a loop. After the name come any fields of LoopOptions.
//
//   HANGFUZZ_LOOP("my-loop", .ranks = {2, 8})(hangfuzz::Rank& rank) { rank.world().barrier(); }
#define HANGFUZZ_LOOP(name, ...) HANGFUZZ_DETAIL_LOOP(__COUNTER__, name, __VA_ARGS__)
#define HANGFUZZ_DETAIL_LOOP(id, name, ...) HANGFUZZ_DETAIL_NUMBERED_LOOP(id, name, __VA_ARGS__)
#define HANGFUZZ_DETAIL_NUMBERED_LOOP(id, name, ...)                                                      \
  static void hangfuzz_loop_##id(::hangfuzz::Rank&);                                                      \
  [[maybe_unused]] static const bool hangfuzz_registered_##id =                                           \
      ::hangfuzz::detail::register_loop(name, ::hangfuzz::LoopOptions{__VA_ARGS__}, &hangfuzz_loop_##id); \
  static void hangfuzz_loop_##id
