// A trace reduced to what can be drawn: a lane for each group of like ranks, and a row for each pairing.
// Its size does not grow with the number of ranks, so it is what a saved result keeps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::reports {

enum class Mark : std::uint8_t { none, wait, slip, cause };

struct Cell {
  std::uint32_t row = 0;   // Cells of one row were paired with each other.
  std::uint32_t call = 0;  // An index into Timeline::calls.
  std::uint64_t sequence = 0;
  double time = 0;
  bool finished = true;
  Mark mark = Mark::none;
};

struct Lane {
  RankSet ranks{};            // The cells are those of the first.
  std::vector<Cell> cells{};  // By rising row.
  std::uint64_t earlier = 0;  // Calls before the first cell, and after the last.
  std::uint64_t later = 0;
  RankCall ending{};
};

struct Timeline {
  static constexpr std::size_t max_lanes = 12;
  static constexpr std::size_t max_rows = 100'000;

  std::vector<RankCall> calls{};  // Distinct calls, without ranks or sequence.
  std::vector<Lane> lanes{};
  bool exact = true;  // If not, a lane's ranks only end alike.
  RankSet hidden{};   // Ranks for which there was no lane left.
};

// `finding` is null for a run that had none.
Timeline timeline_of(const Trace& trace, const Finding* finding);

// For each row, each lane's cell or null.
std::vector<std::vector<const Cell*>> rows_of(const Timeline& timeline);

}  // namespace hangfuzz::reports
