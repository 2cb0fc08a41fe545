#include "hangfuzz/trace/result.hpp"

#include <algorithm>
#include <set>

namespace hangfuzz {

std::string_view program_version() { return HANGFUZZ_VERSION; }

Untried untried_in(const Coverage& coverage) {
  Untried untried;
  // A proof leaves out only what cannot matter, such as a delay in a loop that reads no clock.
  if (coverage.exhaustive) return untried;
  std::set<std::string> kinds;
  for (const PointCoverage& point : coverage.points) {
    if (point.varied != 0 || point.fixed || std::ranges::count(coverage.disabled_kinds, point.kind) != 0)
      continue;
    untried.points.push_back(point);
    kinds.insert(point.kind);
  }
  for (const PointCoverage& point : coverage.points) {
    if (point.varied != 0) kinds.erase(point.kind);
  }
  untried.kinds.assign(kinds.begin(), kinds.end());
  return untried;
}

}  // namespace hangfuzz
