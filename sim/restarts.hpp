#pragma once

#include <cstdint>
#include <vector>

#include "hangfuzz/loop/run_files.hpp"
#include "hangfuzz/trace/site.hpp"

namespace hangfuzz::sim {

struct Engine;

// Offers to start a C++ loop again on the files that it wrote, once in a run. Each offer that is taken sets
// Engine::start_again. A script's front end does this itself, since it knows where a step begins.
class Restarts {
 public:
  // So many calls by every rank, with no file written, show that a save is over.
  static constexpr std::uint64_t quiet_calls = 4;

  explicit Restarts(Engine& engine) : engine_(&engine) {}

  void begin_run();
  // Call it from a rank, every few calls. It may halt the run.
  void offer_to_kill(const Site& site);
  // Call it when no rank can move.
  void offer_to_rerun();
  // Whether an error now may be that of a job which will not start over its own output, and is right.
  // That is so if it had run to its end, or has read none of its files.
  [[nodiscard]] bool may_be_refusing() const;

 private:
  enum class Life : std::uint8_t { first, after_kill, after_end };

  bool offer(Life next, const Site& site);

  Engine* engine_;
  Life life_ = Life::first;
  detail::RunFiles::Counts seen_;
  std::uint64_t offered_checkpoints_ = 0;
  std::vector<std::uint64_t> calls_at_write_;  // By rank.
};

}  // namespace hangfuzz::sim
