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
  std::uint64_t handled_runs = 0;
  std::uint64_t rejoined = 0;
  std::map<std::string, PointCoverage> points{};
  std::map<std::string, bool> can_vary{};  // By point, as the plain runs showed.
  std::set<std::string> notes{};
  std::set<std::string> rules{};
  std::set<std::string> cut{};

  void watch(const WatchedLine& line, bool ran);
  // Of two with one identity it keeps the earlier run's.
  void add_handled(const HandledError& error);
  // One for each line.
  void add_warning(const Warning& warning);
  void forget_counts();
  // Takes in other runs of the same campaign, as write_to left them.
  void add(const Result& part);
  void write_to(Result& result) const;

 private:
  using Place = std::pair<std::string, std::uint32_t>;
  // Empty once the line has run.
  std::map<Place, std::optional<WatchedLine>> lines_{};
  std::map<std::string, HandledError> handled_{};  // By identity.
  std::map<Place, Warning> warnings_{};
};

// Lists the kinds of variation that were switched off, and those that none of the points has.
void describe_kinds(Coverage& coverage, const std::set<std::string, std::less<>>& disabled);

}  // namespace hangfuzz::fuzz
