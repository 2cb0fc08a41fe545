#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hangfuzz {

// A set of ranks held as ranges, so that "0-131071" is small.
class RankSet {
 public:
  struct Range {
    int first;
    int last;
    bool operator==(const Range&) const = default;
  };

  RankSet() = default;
  explicit RankSet(int rank) { insert(rank); }
  static RankSet of(std::span<const int> ranks);
  // Reads "0-3,7". Empty if the text is anything else.
  static std::optional<RankSet> parse(std::string_view text);

  void insert(int rank) { insert(Range{rank, rank}); }
  void insert(Range range);
  [[nodiscard]] bool contains(int rank) const;
  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] int size() const;
  [[nodiscard]] int first() const { return ranges_.front().first; }
  [[nodiscard]] std::span<const Range> ranges() const { return ranges_; }
  [[nodiscard]] std::vector<int> to_vector() const;
  bool operator==(const RankSet&) const = default;

 private:
  std::vector<Range> ranges_;  // Sorted, and neither overlapping nor touching.
};

// "0-3,7".
std::string to_string(const RankSet& ranks);
// "rank 3" or "ranks 0-3,7", cut short when the list is long: for sentences.
std::string phrase(const RankSet& ranks);

}  // namespace hangfuzz
