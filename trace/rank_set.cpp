#include "hangfuzz/trace/rank_set.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/trace/limits.hpp"
#include "hangfuzz/trace/number.hpp"

namespace hangfuzz {
namespace {

std::optional<int> parse_rank(std::string_view text) {
  const auto rank = parse_number<int>(text);
  return rank && *rank >= 0 && *rank <= limits::ranks ? rank : std::nullopt;
}

std::string join(std::span<const RankSet::Range> ranges) {
  std::string text;
  for (const auto [first, last] : ranges) {
    if (!text.empty()) text += ',';
    text += first == last ? std::to_string(first) : fmt::format("{}-{}", first, last);
  }
  return text;
}

}  // namespace

RankSet RankSet::of(std::span<const int> ranks) {
  RankSet set;
  for (const int rank : ranks) set.insert(rank);
  return set;
}

std::optional<RankSet> RankSet::parse(std::string_view text) {
  RankSet set;
  while (!text.empty()) {
    const auto comma = text.find(',');
    const auto piece = text.substr(0, comma);
    const auto dash = piece.find('-');
    const auto first = parse_rank(piece.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_rank(piece.substr(dash + 1));
    if (!first || !last || *last < *first) return std::nullopt;
    set.insert(Range{*first, *last});
    text = comma == std::string_view::npos ? "" : text.substr(comma + 1);
  }
  return set;
}

void RankSet::insert(Range range) {
  const auto begin = std::ranges::lower_bound(ranges_, range.first - 1, {}, &Range::last);
  auto end = begin;
  for (; end != ranges_.end() && end->first <= range.last + 1; ++end) {
    range = {std::min(range.first, end->first), std::max(range.last, end->last)};
  }
  ranges_.insert(ranges_.erase(begin, end), range);
}

bool RankSet::contains(int rank) const {
  const auto found = std::ranges::lower_bound(ranges_, rank, {}, &Range::last);
  return found != ranges_.end() && found->first <= rank;
}

int RankSet::size() const {
  int total = 0;
  for (const auto [first, last] : ranges_) total += last - first + 1;
  return total;
}

std::vector<int> RankSet::to_vector() const {
  std::vector<int> ranks;
  for (const auto [first, last] : ranges_) {
    for (int rank = first; rank <= last; ++rank) ranks.push_back(rank);
  }
  return ranks;
}

std::string to_string(const RankSet& ranks) { return join(ranks.ranges()); }

std::string phrase(const RankSet& ranks) {
  constexpr std::size_t shown = 4;
  if (ranks.size() == 1) return "rank " + to_string(ranks);
  if (ranks.ranges().size() <= shown) return "ranks " + to_string(ranks);
  return fmt::format("{} ranks ({},...)", ranks.size(), join(ranks.ranges().first(shown - 1)));
}

}  // namespace hangfuzz
