#include "hangfuzz/fuzz/merge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "hangfuzz/fuzz/case_store.hpp"
#include "hangfuzz/fuzz/findings.hpp"
#include "hangfuzz/fuzz/totals.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::fuzz {
namespace {

void check_one_campaign(const ShardResult& first, const ShardResult& other) {
  const auto require = [&](bool same, std::string_view what) {
    if (same) return;
    throw BadInput{
        fmt::format("{} and {} are not of one search: their {} differ", first.name, other.name, what)};
  };
  const Result& left = first.result;
  const Result& right = other.result;
  if (right.command != "fuzz")
    throw BadInput{fmt::format("{} is a result of '{}', and not of a search", other.name, right.command)};
  require(left.job == right.job, "targets or their options");
  require(left.seed == right.seed, "seeds");
  if ((left.shard.count == 1) != (right.shard.count == 1)) {
    throw BadInput{fmt::format(
        "{} is not a shard, but a whole search or merged already; give only the shards' own files",
        left.shard.count == 1 ? first.name : other.name)};
  }
  require(left.shard.count == right.shard.count, "numbers of shards");
  require(left.shard.campaign_runs == right.shard.campaign_runs, "budgets (--runs)");
  require(left.coverage.disabled_kinds == right.coverage.disabled_kinds, "kinds of variation");
  // One that was stopped early may not have come to all its rank counts.
  const auto& sizes = left.coverage.world_sizes;
  const auto [mine, theirs] = std::ranges::mismatch(sizes, right.coverage.world_sizes);
  require(mine == sizes.end() || theirs == right.coverage.world_sizes.end(), "rank counts");
}

std::map<std::uint64_t, const ShardResult*> by_index(std::span<const ShardResult> shards) {
  std::map<std::uint64_t, const ShardResult*> ordered;
  for (const ShardResult& shard : shards) {
    check_one_campaign(shards.front(), shard);
    const ShardResult& known = *ordered.try_emplace(shard.result.shard.index, &shard).first->second;
    if (known.result.trace_hash != shard.result.trace_hash) {
      const Shard& both = shard.result.shard;
      throw BadInput{fmt::format("{} and {} are both {}, and made different runs", known.name, shard.name,
                                 both.count == 1 ? "whole searches" : fmt::format("shard {}", both.index))};
    }
  }
  return ordered;
}

// A result does not list a kind that is off by default and that no run came to. One with no run lists none.
std::set<std::string, std::less<>> kinds_switched_off(std::span<const ShardResult> shards) {
  const std::vector<std::string>& disabled = shards.front().result.coverage.disabled_kinds;
  std::set<std::string, std::less<>> off{disabled.begin(), disabled.end()};
  for (const VariationKind& kind : variation_kinds()) {
    const auto lists_it = [&](const ShardResult& shard) {
      const Coverage& coverage = shard.result.coverage;
      return std::ranges::count(coverage.unreached_kinds, kind.name) != 0 ||
             std::ranges::count(coverage.points, kind.name, &PointCoverage::kind) != 0;
    };
    if (!kind.is_on_by_default && std::ranges::none_of(shards, lists_it)) off.emplace(kind.name);
  }
  return off;
}

}  // namespace

Result merge_shards(std::span<const ShardResult> shards, const std::filesystem::path& cases) {
  const Result& first = shards.front().result;
  Result merged{.command = "fuzz", .job = first.job, .seed = first.seed};
  Totals totals;
  Findings findings;
  Findings inconclusive;
  std::vector<Finding> unfinished;
  const auto ordered = by_index(shards);
  for (const auto& [index, shard] : ordered) {
    const Result& part = shard->result;
    if (part.runs != 0) totals.add(part);
    merged.coverage.world_sizes = std::max(merged.coverage.world_sizes, part.coverage.world_sizes);
    merged.coverage.exhaustive = part.coverage.exhaustive;
    for (const Finding& finding : part.findings) findings.add(finding);
    for (const Finding& finding : part.inconclusive) {
      // One without ranks is about the shard as a whole, such as an interrupt.
      if (finding.world_size != 0) {
        inconclusive.add(finding);
      } else {
        unfinished.push_back(finding);
        if (part.shard.count > 1) unfinished.back().summary.insert(0, fmt::format("shard {}: ", index));
      }
    }
  }
  totals.write_to(merged);
  describe_kinds(merged.coverage, kinds_switched_off(shards));
  merged.findings = findings.to_report(merged.notes);
  merged.inconclusive = inconclusive.to_report(merged.notes);
  CaseStore store{cases, merged.job, merged.notes};
  for (auto* list : {&merged.findings, &merged.inconclusive}) {
    for (Finding& finding : *list) {
      if (!finding.case_path.empty()) store.save(finding);
    }
  }

  merged.inconclusive.insert(merged.inconclusive.end(), unfinished.begin(), unfinished.end());
  RankSet missing;
  for (std::uint64_t index = 0; index < first.shard.count; ++index) {
    if (!ordered.contains(index)) missing.insert(static_cast<int>(index));
  }
  if (!missing.empty()) {
    const bool one = missing.size() == 1;
    merged.inconclusive.push_back(
        {.kind = Verdict::inconclusive,
         .backend = merged.job.backend,
         .summary = fmt::format("shard{} {} of {} {} missing", one ? "" : "s", to_string(missing),
                                first.shard.count, one ? "is" : "are"),
         .hint = fmt::format("run the search with --shard {}/{}, and merge again", missing.first(),
                             first.shard.count)});
  }
  return merged;
}

}  // namespace hangfuzz::fuzz
