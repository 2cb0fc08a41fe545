#include "hangfuzz/trace/divergence.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace hangfuzz {

std::optional<Finding> find_divergence(std::string_view name, std::span<const ReplicaDigest> replicas) {
  const auto differs = [&](const ReplicaDigest& replica) {
    return replica.digest != replicas.front().digest;
  };
  if (std::ranges::none_of(replicas, differs)) return std::nullopt;

  // Two sides, however many values there are: the lowest rank's, and all the others.
  const ReplicaDigest& lowest = *std::ranges::min_element(replicas, {}, &ReplicaDigest::rank);
  Finding finding{.kind = Verdict::divergence, .cause = {RankCall{}, RankCall{}}};
  for (const ReplicaDigest& replica : replicas) {
    RankCall& side = finding.cause[replica.digest == lowest.digest ? 0 : 1];
    if (side.ranks.empty()) side.call = {.op = Op::exit, .site = replica.site};
    side.ranks.insert(replica.rank);
  }
  finding.summary = fmt::format("the job finishes, but '{}' differs between {} and {}", name,
                                phrase(finding.cause[0].ranks), phrase(finding.cause[1].ranks));
  return finding;
}

}  // namespace hangfuzz
