#include "hangfuzz/trace/finding.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace hangfuzz {

bool Identity::explains(const Identity& other) const {
  if (kind != other.kind) return false;
  // One side alone (the same line with two counts) says too little to explain a finding with more.
  return sides == other.sides || (sides.size() > 1 && std::ranges::includes(other.sides, sides));
}

Identity identity_of(const Finding& finding) {
  Identity identity{.kind = finding.kind};
  for (const RankCall& side : finding.slip.empty() ? finding.cause : finding.slip) {
    const Call& call = side.call;
    identity.sides.push_back(
        fmt::format("{} {} {}", name_of(call.op), to_string(call.site), call.site.origin));
  }
  if (identity.sides.empty()) identity.sides.push_back(finding.summary);
  std::ranges::sort(identity.sides);
  identity.sides.erase(std::unique(identity.sides.begin(), identity.sides.end()), identity.sides.end());
  return identity;
}

}  // namespace hangfuzz
