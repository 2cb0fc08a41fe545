// Folds what repeats, so that ten thousand steps of a training loop are drawn once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace hangfuzz::reports {

struct FoldedLine {
  std::size_t row = 0;      // The row that it shows; for a heading, the first that it stands for.
  std::size_t depth = 0;    // How many folds it is inside.
  std::size_t repeats = 0;  // If not 0, it heads a fold: the deeper lines after it occur this many times.
};

// Rows are equal if their signatures are. Folds nest: buckets within steps within epochs.
std::vector<FoldedLine> fold(std::span<const std::uint64_t> signatures);

}  // namespace hangfuzz::reports
