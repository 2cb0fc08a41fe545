#include "hangfuzz/reports/fold.hpp"

#include <iterator>

#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::reports {
namespace {

constexpr std::size_t max_period = 512;
// A fold costs a line, so it must save more than that.
constexpr std::size_t min_lines_saved = 3;

// A row, or a fold with all of its lines.
struct Block {
  std::uint64_t signature = 0;
  std::vector<FoldedLine> lines{};
};

Block fold_of(std::span<const Block> body, std::size_t repeats) {
  Block folded{.signature = mix(0, repeats),
               .lines = {{.row = body.front().lines.front().row, .repeats = repeats}}};
  for (const Block& block : body) {
    folded.signature = mix(folded.signature, block.signature);
    for (FoldedLine line : block.lines) {
      ++line.depth;
      folded.lines.push_back(line);
    }
  }
  return folded;
}

// Returns whether it folded anything.
bool fold_period(std::vector<Block>& blocks, std::size_t period) {
  std::size_t kept = 0;
  const auto keep = [&](std::size_t from, std::size_t to) {
    for (; from < to; ++from, ++kept) {
      if (kept != from) blocks[kept] = std::move(blocks[from]);
    }
  };
  for (std::size_t at = 0; at < blocks.size();) {
    std::size_t matched = 0;
    while (at + matched + period < blocks.size() &&
           blocks[at + matched].signature == blocks[at + matched + period].signature)
      ++matched;
    const std::size_t repeats = 1 + (matched / period);
    std::size_t lines = 0;
    for (std::size_t i = 0; repeats > 1 && i < period; ++i) lines += blocks[at + i].lines.size();
    if (lines * (repeats - 1) < min_lines_saved) {
      keep(at, at + matched + 1);
      at += matched + 1;
      continue;
    }
    blocks[kept++] = fold_of(std::span{blocks}.subspan(at, period), repeats);
    at += period * repeats;
  }
  const bool folded = kept < blocks.size();
  blocks.resize(kept);
  return folded;
}

}  // namespace

std::vector<FoldedLine> fold(std::span<const std::uint64_t> signatures) {
  constexpr int max_restarts = 64;
  std::vector<Block> blocks;
  blocks.reserve(signatures.size());
  for (const auto signature : signatures) blocks.push_back({signature, {{.row = blocks.size()}}});
  // A new fold may repeat at a shorter period than the one that made it, so the search starts again.
  int restarts = 0;
  for (std::size_t period = 1; period <= max_period && 2 * period <= blocks.size(); ++period) {
    if (fold_period(blocks, period) && restarts++ < max_restarts) period = 0;
  }
  std::vector<FoldedLine> lines;
  for (const Block& block : blocks) lines.insert(lines.end(), block.lines.begin(), block.lines.end());
  return lines;
}

}  // namespace hangfuzz::reports
