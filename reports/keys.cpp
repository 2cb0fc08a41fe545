#include "hangfuzz/reports/keys.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::reports {
namespace {

std::uint64_t hash_of_lines(const Finding& finding) {
  Sources sources;
  std::set<std::string> sides;
  for (const RankCall& side : finding.cause) {
    const Site& site = side.call.site;
    // The place of an exit is the script's last line, which has nothing to do with the bug.
    const bool is_exit = side.call.op == Op::exit && finding.kind != Verdict::divergence;
    std::string line = is_exit ? "" : sources.line(site);
    std::erase_if(line, [](char letter) { return letter == ' ' || letter == '\t'; });
    const std::string file = std::filesystem::path{site.file}.filename();
    sides.insert(fmt::format("{} {} {} {}", name_of(side.call.op), site.origin, file, line));
  }
  std::uint64_t hash = 0;
  for (const std::string& side : sides) hash = hash_text(side, hash);
  return hash;
}

std::string spell_key(Verdict kind, std::uint64_t hash) {
  return fmt::format("{}-{:08x}", name_of(kind), hash >> 32U);
}

}  // namespace

std::string key_of(const Finding& finding) {
  if (finding.kind != Verdict::crash) return key_of_lines(finding);
  return spell_key(finding.kind, hash_text(error_identity(finding), hash_of_lines(finding)));
}

std::string key_of_lines(const Finding& finding) { return spell_key(finding.kind, hash_of_lines(finding)); }

std::string key_of(const Warning& warning) {
  const Finding at_its_line{.cause = {{.call = {.site = warning.site}}}};
  return fmt::format("warning-{:08x}", hash_of_lines(at_its_line) >> 32U);
}

void fill_in_keys(Result& result) {
  for (Warning& warning : result.warnings) {
    if (warning.key.empty()) warning.key = key_of(warning);
  }
  for (Finding& finding : result.findings) {
    if (finding.key.empty()) finding.key = key_of(finding);
  }
}

}  // namespace hangfuzz::reports
