#include "hangfuzz/fuzz/reordering.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace hangfuzz::fuzz {

std::optional<Finding> find_reordering(std::span<const detail::Contribution> plain,
                                       const sim::Outcome& varied, int world_size) {
  if (!std::ranges::all_of(varied.applied,
                           [](const AppliedChoice& applied) { return applied.kind == "hash"; })) {
    return std::nullopt;
  }
  for (const detail::Contribution& now : varied.contributions) {
    const auto same_values = [&](const detail::Contribution& before) {
      return before.rank == now.rank && before.contents == now.contents &&
             same_line(before.call.site, now.call.site);
    };
    const auto same_order = [&](const detail::Contribution& before) {
      return same_values(before) && before.order == now.order;
    };
    if (std::ranges::none_of(plain, same_values) || std::ranges::any_of(plain, same_order)) continue;
    return Finding{
        .kind = Verdict::divergence,
        .world_size = world_size,
        .summary =
            fmt::format("the job finishes, but the order of the values that rank {} gives to {} depends on "
                        "its hash seed, so unrelated values are reduced together",
                        now.rank, name_of(now.call.op)),
        .choices = varied.applied,
        .cause = {{.ranks = RankSet{now.rank}, .call = now.call}},
        .hint =
            "iterate over sorted(...) and not over a set: each process orders a set of strings differently",
        .trace = varied.trace};
  }
  return std::nullopt;
}

}  // namespace hangfuzz::fuzz
