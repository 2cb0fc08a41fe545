#include "hangfuzz/reports/accept.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "hangfuzz/reports/keys.hpp"

namespace hangfuzz::reports {

void accept_findings(Result& result, std::span<const std::string> accepted) {
  std::vector<Finding> kept;
  for (Finding& finding : result.findings) {
    const std::string key = key_of(finding);
    const auto match = std::ranges::find_first_of(accepted, std::array{key, key_of_lines(finding)});
    if (match != accepted.end()) {
      result.notes.push_back(fmt::format("pyproject.toml accepts {}: {}", *match, finding.summary));
      continue;
    }
    finding.notes.push_back(
        fmt::format("to accept this finding, add \"{}\" to tool.hangfuzz.accept in pyproject.toml", key));
    kept.push_back(std::move(finding));
  }
  result.findings = std::move(kept);
  std::erase_if(result.warnings,
                [&](const Warning& warning) { return std::ranges::count(accepted, key_of(warning)) != 0; });
}

}  // namespace hangfuzz::reports
