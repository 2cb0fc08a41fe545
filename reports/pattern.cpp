#include "hangfuzz/reports/pattern.hpp"

#include <algorithm>
#include <array>

#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::reports {
namespace {

bool opens_branch(std::string_view line) {
  const auto code = line.substr(indentation_of(line));
  const auto word = code.substr(0, code.find_first_of(" ("));
  return word == "if" || word == "elif";
}

}  // namespace

Pattern::Pattern(const Finding& found) : finding(found), sides(first_sides(found)) {}

const AppliedChoice* Pattern::varied(std::initializer_list<std::string_view> kinds) const {
  const auto found = std::ranges::find_if(finding.choices, [&](const AppliedChoice& choice) {
    return std::ranges::find(kinds, choice.kind) != kinds.end();
  });
  return found == finding.choices.end() ? nullptr : &*found;
}

const RankCall* Pattern::only_some_from(std::string_view origin) const {
  const auto from = [&](const RankCall& side) { return side.call.site.origin == origin; };
  const auto found = std::ranges::find_if(sides, from);
  return found == sides.end() || std::ranges::all_of(sides, from) ? nullptr : &*found;
}

bool Pattern::all_from(std::string_view origin_prefix) const {
  return !sides.empty() && std::ranges::all_of(sides, [&](const RankCall& side) {
    return std::string_view{side.call.site.origin}.starts_with(origin_prefix);
  });
}

std::optional<SourceLine> Pattern::guard_of(const RankCall& side) const {
  if (!finding.decided.empty()) return std::nullopt;
  Sources sources;
  const Site& site = side.call.site;
  auto candidates = sources.enclosing(site);
  candidates.insert(candidates.begin(), {site.line, sources.line(site)});
  std::ranges::reverse(candidates);
  for (const SourceLine& line : candidates) {
    const auto is_inside = [&](const RankCall& other) {
      if (&other == &side || std::string_view{other.call.site.file} != site.file) return false;
      const auto around = sources.enclosing(other.call.site);
      return other.call.site.line == line.number ||
             std::ranges::count(around, line.number, &SourceLine::number) > 0;
    };
    if (opens_branch(line.text) && std::ranges::none_of(sides, is_inside)) return line;
  }
  return std::nullopt;
}

bool Pattern::are_branches_of_one_test() const {
  if (sides.size() != 2 || std::string_view{sides[0].call.site.file} != sides[1].call.site.file) return false;
  const auto [first, second] =
      std::minmax(sides[0].call.site, sides[1].call.site,
                  [](const Site& left, const Site& right) { return left.line < right.line; });
  Sources sources;
  const auto tests = sources.enclosing(first);
  const auto others = sources.enclosing(second);
  if (tests.empty() || others.empty() || !opens_branch(tests.front().text)) return false;
  const std::size_t depth = indentation_of(tests.front().text);
  const std::string_view other = others.front().text;
  // Nothing but the first branch's body may lie between the two.
  for (Site between = first; between.line < others.front().number; ++between.line) {
    const std::string line = sources.line(between);
    if (indentation_of(line) <= depth && indentation_of(line) < line.size()) return false;
  }
  return indentation_of(other) == depth && contains(other, "else");
}

bool Pattern::is_role(const RankCall& side) const {
  return !others_call_too(side) && std::ranges::all_of(finding.choices, [](const AppliedChoice& applied) {
    return applied.choice.rank == no_rank;
  });
}

bool Pattern::others_call_too(const RankCall& side) const {
  if (!finding.trace || !side.call.site.known()) return false;
  return std::ranges::any_of(sides, [&](const RankCall& other) {
    if (&other == &side || other.ranks.first() >= std::ssize(finding.trace->ranks)) return false;
    return std::ranges::any_of(finding.trace->ranks[other.ranks.first()].events, [&](const Event& event) {
      return event.progress == Progress::completed && event.call.op == side.call.op &&
             same_line(event.call.site, side.call.site);
    });
  });
}

bool Pattern::uses(std::string_view origin_prefix) const {
  return finding.trace && !finding.trace->ranks.empty() &&
         std::ranges::any_of(finding.trace->ranks.front().events, [&](const Event& event) {
           return std::string_view{event.call.site.origin}.starts_with(origin_prefix);
         });
}

bool is_in_step(const RankCall& side) {
  constexpr std::array<std::string_view, 9> origins{
      origin::ddp_rebuild, origin::ddp_buffers,        origin::ddp_gradients,
      origin::ddp_unused,  origin::batch_norm_forward, origin::batch_norm_backward,
      origin::zero_step,   origin::fsdp_unshard,       origin::fsdp_gradients};
  // Lightning broadcasts a flag before each batch.
  return std::ranges::find(origins, side.call.site.origin) != origins.end() ||
         contains(side.call.site.frames, "training_epoch_loop.py");
}

}  // namespace hangfuzz::reports
