#include "hangfuzz/fuzz/findings.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace hangfuzz::fuzz {
namespace {

// Run 0 stands for a saved case. It wraps round to the last place, so that a search gives the same findings
// whether or not they were saved before.
std::uint64_t order_of(const Finding& finding) { return finding.first_run - 1; }

}  // namespace

bool Findings::add(Finding finding) {
  const auto [entry, is_new] = by_identity_.try_emplace(identity_of(finding));
  if (is_new || order_of(finding) < order_of(entry->second)) entry->second = std::move(finding);
  return is_new;
}

std::vector<Finding> Findings::distinct() const {
  std::vector<Finding> findings;
  for (const auto& entry : by_identity_) {
    const auto explains = [&](const auto& other) {
      return &other != &entry && other.first.explains(entry.first);
    };
    if (std::ranges::none_of(by_identity_, explains)) findings.push_back(entry.second);
  }
  std::ranges::stable_sort(findings, {}, order_of);
  return findings;
}

std::vector<Finding> Findings::to_report(std::vector<std::string>& notes) const {
  std::vector<Finding> findings = distinct();
  if (findings.size() <= max_reported) return findings;
  notes.push_back(
      fmt::format("{} more {} are left out; see to these first", findings.size() - max_reported,
                  findings.front().kind == Verdict::inconclusive ? "inconclusive runs" : "findings"));
  findings.resize(max_reported);
  return findings;
}

}  // namespace hangfuzz::fuzz
