#include "hangfuzz/trace/finding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <sstream>

namespace hangfuzz {
namespace {

// What a summary says after naming the ranks, less the step numbers and values in it.
std::string without_numbers(const std::string& summary) {
  const auto colon = summary.find(": ");
  std::string text = summary.substr(colon == std::string::npos ? 0 : colon);
  std::erase_if(text, [](char letter) { return letter >= '0' && letter <= '9'; });
  return text;
}

// Such as an address or a random id. "fc1" is not one.
bool is_hexadecimal(std::string_view word) {
  constexpr std::size_t min_length = 4;
  return word.size() >= min_length &&
         word.find_first_not_of("0123456789abcdefABCDEFx") == std::string::npos &&
         word.find_first_of("0123456789") != std::string::npos;
}

}  // namespace

std::string error_identity(std::string_view message, const Site& site) {
  const std::string_view frames = site.frames;  // Each is "file:line in function".
  std::string identity{frames.substr(frames.rfind(' ') + 1)};
  std::istringstream parts{std::string{message}};
  for (std::string part; parts >> part;) {
    if (part.find('/') != std::string::npos) continue;
    std::ranges::replace_if(part, [](unsigned char letter) { return std::ispunct(letter) != 0; }, ' ');
    std::istringstream words{part};
    for (std::string word; words >> word;) {
      if (is_hexadecimal(word)) continue;
      std::erase_if(word, [](unsigned char letter) { return std::isdigit(letter) != 0; });
      identity += word;
    }
  }
  return identity;
}

std::string error_identity(const Finding& crash) {
  const std::string_view summary = crash.summary;  // It names the ranks first.
  return error_identity(summary.substr(summary.find(':') + 1),
                        crash.cause.empty() ? Site::unknown() : crash.cause.front().call.site);
}

bool Identity::explains(const Identity& other) const {
  if (kind != other.kind || error != other.error) return false;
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
  // Without a line, the summary is among the sides already.
  if (finding.kind == Verdict::crash && !finding.cause.empty() && finding.cause.front().call.site.known())
    identity.error = error_identity(finding);
  std::ranges::sort(identity.sides);
  identity.sides.erase(std::unique(identity.sides.begin(), identity.sides.end()), identity.sides.end());
  return identity;
}

}  // namespace hangfuzz
