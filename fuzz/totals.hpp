#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::fuzz {

// What the counted runs of a campaign add up to.
struct Totals {
  std::uint64_t runs = 0;
  std::uint64_t calls = 0;
  std::uint64_t trace_hash = 0;
  HandledErrors handled{};
  std::map<std::string, PointCoverage> points{};
  std::set<std::string> notes{};
  std::set<std::string> cut{};

  void watch(const WatchedLine& line, bool ran);
  void forget_counts();
  // Takes in other runs of the same campaign, as write_to left them.
  void add(const Result& part);
  void write_to(Result& result) const;

 private:
  using Place = std::pair<std::string, std::uint32_t>;
  // Empty once the line has run.
  std::map<Place, std::optional<WatchedLine>> lines_{};
};

// Lists the kinds of variation that were switched off, and those that none of the points has.
void describe_kinds(Coverage& coverage, const std::set<std::string, std::less<>>& disabled);

}  // namespace hangfuzz::fuzz
