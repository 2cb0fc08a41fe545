#include "hangfuzz/trace/finding.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace hangfuzz {
namespace {

// What a summary says after naming the ranks, less the step numbers and values in it.
std::string without_numbers(const std::string& summary) {
  const auto colon = summary.find(": ");
  std::string text = summary.substr(colon == std::string::npos ? 0 : colon);
  std::erase_if(text, [](char letter) { return letter >= '0' && letter <= '9'; });
  return text;
}

}  // namespace

bool Identity::explains(const Identity& other) const {
  if (kind != other.kind) return false;
  // One side alone (the same line with two counts) says too little to explain a finding with more.
  return sides == other.sides || (sides.size() > 1 && std::ranges::includes(other.sides, sides));
}

Identity identity_of(const Finding& finding) {
  Identity identity{.kind = finding.kind};
  for (const RankCall& side : finding.cause) {
    const Call& call = side.call;
    std::string place = to_string(call.site);
    if (place.empty() && call.op == Op::crash) place = without_numbers(finding.summary);
    identity.sides.push_back(fmt::format("{} {} {}", name_of(call.op), place, call.site.origin));
  }
  if (identity.sides.empty()) identity.sides.push_back(without_numbers(finding.summary));
  std::ranges::sort(identity.sides);
  identity.sides.erase(std::unique(identity.sides.begin(), identity.sides.end()), identity.sides.end());
  return identity;
}

}  // namespace hangfuzz
