// Random programs that are correct by construction, and ways to break one call in them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/loop/rank.hpp"

namespace hangfuzz::testing {

// One call that all members of a group make; for Op::send, a send from `root` and a recv at `peer`.
// Steps have distinct counts, and each is at line (its index + 1) of the file "program".
struct Step {
  Op op = Op::barrier;
  int group = 0;  // An index into Program::groups.
  std::int64_t count = 0;
  DType dtype = DType::f32;
  Reduction reduction = Reduction::sum;
  int root = 0;
  int peer = 0;
  bool async = false;    // Waited for after the next step.
  bool batched = false;  // With Op::send: every member sends round a ring, in one batch.
  bool uneven = false;   // With Op::all_to_all: splits that differ by rank.
};

struct Breakage {
  enum class How : std::uint8_t { drop, repeat, op, count, dtype, root, reduction };
  How how = How::drop;
  int step = 0;
  int rank = 0;
};

struct Program {
  int world_size = 2;
  std::vector<std::vector<int>> groups;  // The first is the world.
  std::vector<Step> steps;
  std::optional<Breakage> breakage;
};

Program random_program(std::uint64_t seed, int world_size);
// The same program, with one call of one rank broken.
Program broken(Program program, std::uint64_t seed);

using OutputSink = std::function<void(int step, const std::vector<double>& values)>;
// Runs this rank's part. `sink` gets the output of each step that has one.
void run_program(const Program& program, Rank& rank, const OutputSink& sink);
// What the sink must get from an unbroken program, worked out without the engine.
std::vector<double> expected_output(const Program& program, int step, int rank);

std::string describe(const Program& program);

}  // namespace hangfuzz::testing
