#include "hangfuzz/reports/pattern.hpp"

#include <algorithm>
#include <array>

#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::reports {
namespace {

bool tests_the_rank(std::string_view line) {
  constexpr std::array tests{
      "rank ==",   "rank() ==", ".id() ==",        "RANK\"]) ==",           "rank !=",
      "rank() !=", ".id() !=",  "is_main_process", "is_local_main_process", "is_global_zero",
      "is_master", "is_main:",  "not rank:"};
  const auto code = line.substr(indentation_of(line));
  return (code.starts_with("if") || code.starts_with("elif")) &&
         std::ranges::any_of(tests, [&](const char* test) { return contains(code, test); });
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

std::optional<SourceLine> Pattern::rank_guard(const RankCall& side) const {
  Sources sources;
  const Site& site = side.call.site;
  auto candidates = sources.enclosing(site);
  candidates.insert(candidates.begin(), {site.line, sources.line(site)});
  for (const SourceLine& line : candidates) {
    const auto is_inside = [&](const RankCall& other) {
      if (&other == &side || std::string_view{other.call.site.file} != site.file) return false;
      const auto around = sources.enclosing(other.call.site);
      return other.call.site.line == line.number ||
             std::ranges::count(around, line.number, &SourceLine::number) > 0;
    };
    if (tests_the_rank(line.text) && std::ranges::none_of(sides, is_inside)) return line;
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
  if (tests.empty() || others.empty() || !tests_the_rank(tests.front().text)) return false;
  const std::size_t depth = indentation_of(tests.front().text);
  const std::string_view other = others.front().text;
  // Nothing but the first branch's body may lie between the two.
  for (Site between = first; between.line < others.front().number; ++between.line) {
    const std::string line = sources.line(between);
    if (indentation_of(line) <= depth && indentation_of(line) < line.size()) return false;
  }
  return indentation_of(other) == depth && contains(other, "else");
}

std::optional<SourceLine> Pattern::skip_after(const AppliedChoice& choice) {
  auto lines = Sources{}.rest_of_loop(choice.site);
  std::erase_if(lines, [](const SourceLine& line) {
    auto code = std::string_view{line.text}.substr(0, std::min(line.text.find('#'), line.text.find("//")));
    code = code.substr(0, code.find_last_not_of(" ;") + 1);
    return !code.ends_with(" continue");
  });
  return lines.size() == 1 ? std::optional{lines.front()} : std::nullopt;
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
