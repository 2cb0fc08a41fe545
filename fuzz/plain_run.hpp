// What a search needs to know of a plain run. One worker makes it, and the others are told.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/fuzz/branches.hpp"
#include "hangfuzz/fuzz/rejoining.hpp"

namespace hangfuzz::fuzz {

struct PlainRun {
  // What the ranks held alike in the end without declaring it. See sim::Observation.
  struct Replicated {
    bool differed_earlier = false;
    std::uint64_t last_calls = 0;
  };

  std::vector<sim::PointVisits> points{};
  std::uint64_t behaviour = 0;
  bool is_clean = false;
  std::map<std::string, Replicated> replicated{};
  std::vector<detail::Contribution> contributions{};
  Course course{};
  std::optional<BranchSurvey> branches{};
};

using PlainRuns = std::map<int, PlainRun>;  // By rank count.

std::string pack(const PlainRuns& runs);
PlainRuns unpack(const std::string& text);

}  // namespace hangfuzz::fuzz
