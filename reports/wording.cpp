#include "hangfuzz/reports/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "hangfuzz/reports/decisions.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/reports/turns.hpp"
#include "hangfuzz/trace/matching.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::reports {
namespace {

std::string_view describe_place(Op op) {
  switch (op) {
    case Op::wait:
      return "waiting for a call";
    case Op::read:
      return "reading a GPU value";
    case Op::write:
      return "copying to the GPU";
    case Op::store_wait:
      return "waiting on the store";
    case Op::outside_wait:
      return "waiting for a lock, queue or thread";
    default:
      return name_of(op);
  }
}

}  // namespace

std::string with_commas(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (auto end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counted(std::uint64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!text.empty() && !part.empty()) text += separator;
    text += part;
  }
  return text;
}

std::string describe(const Call& call) {
  std::string text{describe_place(call.op)};
  if (!moves_data(call.op)) return text;
  if (call.count > 0) text += fmt::format(" {}[{}]", name_of(call.dtype), call.count);
  if (call.reduction != Reduction::none && call.reduction != Reduction::sum) {
    text += fmt::format(" ({})", name_of(call.reduction));
  }
  if (call.peer != no_rank) {
    const bool from = call.op == Op::broadcast || call.op == Op::scatter || call.op == Op::recv;
    text += fmt::format(" {} rank {}", from ? "from" : "to", call.peer);
  }
  if (call.listed) text += " (list)";
  if (call.tag != 0) text += fmt::format(", tag {}", call.tag);
  return text;
}

std::string describe(const RankCall& side) {
  std::string text = describe(side.call);
  if (!side.group.empty() && side.group != "world") text += fmt::format(" on group '{}'", side.group);
  if (side.connecting) {
    text += side.call.device == host_device ? ", connecting"
                                            : fmt::format(", connecting on GPU {}", side.call.device);
  }
  return text;
}

std::string describe(const Finding& finding, const RankCall& side) {
  if (finding.kind != Verdict::divergence || side.call.op != Op::exit) return describe(side);
  return !finding.cause.empty() && side.ranks == finding.cause.front().ranks ? "one value at the end"
                                                                             : "another value";
}

std::string place_of(const Site& site) { return join({site.library, to_string(site)}, " via "); }

std::vector<std::string> library_lines(const Site& site) {
  constexpr std::size_t most = 4;
  struct Frame {
    std::string_view place, file, package;
    bool is_shown = false;
  };
  if (*site.library == '\0') return {};
  std::vector<Frame> frames;
  for (const std::string_view line : split_lines(site.frames)) {
    const auto place = line.substr(0, line.rfind(" in "));
    const auto package = place.substr(0, place.find('/'));
    if (package != place && package != "torch")
      frames.insert(frames.begin(), {place, place.substr(0, place.rfind(':')), package});
  }
  frames.erase(frames.begin(), std::ranges::find(frames, std::string_view{site.library}, &Frame::place));
  if (frames.empty()) return {site.library};
  std::size_t shown = 0;
  for (const auto part : {&Frame::package, &Frame::file}) {
    for (Frame& frame : frames) {
      if (shown == most || frame.is_shown || &*std::ranges::find(frames, frame.*part, part) != &frame)
        continue;
      frame.is_shown = true;
      ++shown;
    }
  }
  std::vector<std::string> lines;
  for (const Frame& frame : frames) {
    if (frame.is_shown) lines.emplace_back(frame.place);
  }
  return lines;
}

std::string reason_for(const Site& site) {
  if (const auto known = explain_origin(site.origin); !known.empty()) return std::string{known};
  using Reason = std::pair<std::string_view, std::string_view>;
  static constexpr std::array reasons{
      Reason{"in _broadcast_sigterm_tensor", "Lightning broadcasts a stop flag before each training batch"},
      Reason{"callbacks/model_checkpoint.py",
             "Lightning's ModelCheckpoint decides and saves on all ranks together"},
      Reason{"callbacks/early_stopping.py", "Lightning's EarlyStopping decides on all ranks together"},
      Reason{"logger_connector/result.py", "Lightning reduces a value that is logged with sync_dist"},
      Reason{"in save_checkpoint", "saving a checkpoint waits for all ranks"},
      Reason{"in synchronize_rng_state", "Accelerate shares the shuffling seed as a loader starts"},
  };
  const std::string_view frames = site.frames;
  for (const auto& [frame, reason] : reasons) {
    if (contains(frames, frame)) return std::string{reason};
  }
  // Else name the library that the line calls, unless that is just torch.distributed.
  const auto outermost = frames.substr(0, frames.find('\n'));
  const auto package = outermost.substr(0, outermost.find('/'));
  if (package.empty() || package == outermost || package == "torch") return {};
  return fmt::format("made by {}, inside {}", package, outermost.substr(outermost.rfind(' ') + 1));
}

std::string describe(const Warning& warning) {
  return fmt::format("{}. To accept this, add \"{}\" to tool.hangfuzz.accept in pyproject.toml",
                     join({to_string(warning.site), warning.summary}, ": "), warning.key);
}

std::string describe(const Job& job) {
  std::string command = job.target;
  for (const std::string& argument : job.arguments) command += ' ' + shell_quote(argument);
  return command;
}

std::string headline_of(const Job& job) {
  const auto script = job.parameters.find(launch_parameter);
  if (script == job.parameters.end()) return describe(job);
  return script->second == job.target ? job.target : fmt::format("{} ... {}", job.target, script->second);
}

std::string describe(const AppliedChoice& applied) {
  return applied.story.empty() ? tell(applied.choice) : applied.story;
}

std::string describe(const Wait& wait) {
  return fmt::format("{} wait{} for {}", phrase(wait.waiting.ranks),
                     wait.waiting.ranks.size() == 1 ? "s" : "", phrase(wait.awaited));
}

std::string caveat_of(const AppliedChoice& applied) {
  if (applied.assumption.empty()) return {};
  return fmt::format("rests on an assumption: {}. If that cannot happen in your job, pass --no-vary {}",
                     applied.assumption, shell_quote(applied.kind));
}

std::string setting_of(const Result& result, const Finding& finding) {
  std::vector<std::string> parts{headline_of(result.job)};
  if (finding.world_size > 0)
    parts.push_back(counted(static_cast<std::uint64_t>(finding.world_size), "rank"));
  parts.emplace_back(finding.backend == Backend::nccl ? "NCCL" : "Gloo");
  // One without ranks is about the whole search, such as an interrupt.
  if (result.command == "fuzz" && finding.world_size > 0) {
    parts.push_back(finding.first_run == 0 ? "a saved case" : "run " + with_commas(finding.first_run));
  }
  return join(parts, ", ");
}

std::string only_in(Shard shard) {
  return shard.count == 1 ? "" : fmt::format(", in shard {} of {} alone", shard.index, shard.count);
}

std::string caveat_of(Shard shard) {
  if (shard.count == 1) return {};
  return fmt::format(
      "this is shard {} of {} of a search; `merge` joins the shards' --json files, and --shard 0/1 runs it "
      "whole",
      shard.index, shard.count);
}

std::string untried_of(const Result& result) {
  if (result.command != "fuzz") return {};
  constexpr std::size_t max_named = 3;
  const Untried untried = untried_in(result.coverage);
  std::vector<std::string> points;  // Those that no untried kind stands for.
  std::vector<PointCoverage> turns;
  for (const PointCoverage& point : untried.points) {
    if (std::ranges::count(untried.kinds, point.kind) != 0) continue;
    if (is_turn(point)) {
      turns.push_back(point);
    } else {
      points.push_back('\'' + point.point + '\'');
    }
  }
  if (points.size() > max_named) points = {counted(points.size(), "point") + " of kinds that were tried"};
  const std::string names =
      join({join(untried.kinds, ", "), join(points, ", "), describe_turns(turns)}, ", ");
  return names.empty() ? "" : "untried: " + names;
}

std::string conclusion_of(const Result& result) {
  std::string extent = counted(result.calls, "call");
  if (result.rejoined != 0) extent += fmt::format(", {} ended early", counted(result.rejoined, "run"));
  for (const std::string& name : result.rules) {
    if (!from_name<Backend>(name)) extent += fmt::format(", {} rules", name);
  }
  std::string work = result.command == "diagnose"
                         ? counted(result.calls, "recorded call")
                         : fmt::format("{} of {} ({}){}", counted(result.runs, "run"),
                                       headline_of(result.job), extent, only_in(result.shard));
  work = join({work, untried_of(result)}, "; ");
  if (result.verdict() == Verdict::ok) return "nothing found in " + work;
  if (result.findings.empty()) return fmt::format("no verdict from {}", work);
  return fmt::format("{} in {}", counted(result.findings.size(), "finding"), work);
}

std::string missed_expectation(const Result& result, Verdict expected) {
  return fmt::format("expected {}, but {}", name_of(expected), conclusion_of(result));
}

std::vector<std::string> remarks_on(const Coverage& coverage) {
  std::vector<std::string> remarks = remarks_on_turns(coverage.points);
  if (!coverage.world_sizes.empty()) {
    remarks.push_back("rank counts: " + to_string(RankSet::of(coverage.world_sizes)));
  }
  if (!coverage.unreached_kinds.empty())
    remarks.push_back("never reached: " + join(coverage.unreached_kinds, ", "));
  if (!coverage.disabled_kinds.empty())
    remarks.push_back("switched off: " + join(coverage.disabled_kinds, ", "));
  return remarks;
}

std::vector<Unchecked> unchecked_in(const Result& result) {
  std::vector<Unchecked> all;
  if (result.shard.count > 1) all.push_back({caveat_of(result.shard)});
  for (const std::string& what : result.cut) all.push_back({"cut: " + what});
  if (result.verdict() != Verdict::ok) return all;
  for (const auto& [site, holds] : result.coverage.never_run)
    all.push_back({"never ran: a line with " + holds, site});
  return all;
}

std::string label_of(const Finding& finding, const RankCall& side) {
  const auto why = reason_for(side.call.site);
  return fmt::format("{}: {}{}", phrase(side.ranks), describe(finding, side),
                     why.empty() ? "" : fmt::format(" ({})", why));
}

std::string brief_of(const Result& result, const Finding& finding) {
  constexpr std::size_t max_listed = 6;
  std::vector<std::string> lines{fmt::format("{} (in {})", finding.summary, setting_of(result, finding))};
  for (const DecidingTest test : tests_of(finding)) lines.push_back(describe(finding, test));
  for (const AppliedChoice& applied : first(finding.choices, max_listed))
    lines.push_back("when " + describe(applied));
  for (const RankCall& side : first(first_sides(finding), max_listed)) {
    lines.push_back(join({label_of(finding, side), place_of(side.call.site)}, " at "));
  }
  if (!finding.hint.empty()) lines.push_back("help: " + finding.hint);
  if (!finding.case_path.empty()) lines.push_back("replay: " + replay_command(result, finding));
  for (std::string& line : lines) line = printable(line);
  return join(lines, "\n");
}

std::string replay_command(const Result& result, const Finding& finding) {
  if (finding.case_path.empty()) return {};
  const std::string path = finding.case_path.starts_with('-') ? "./" + finding.case_path : finding.case_path;
  return fmt::format("{} replay {}", shell_quote(result.program), shell_quote(path));
}

const std::vector<RankCall>& first_sides(const Finding& finding) {
  return finding.slip.empty() ? finding.cause : finding.slip;
}

const RankCall* chief_side(const Finding& finding) {
  const RankCall* chief = nullptr;
  const auto rank_of = [](const RankCall& side) {
    return std::pair{side.call.op >= Op::exit, side.ranks.size()};
  };
  for (const RankCall& side : first_sides(finding)) {
    if (side.call.site.known() && (chief == nullptr || rank_of(side) < rank_of(*chief))) chief = &side;
  }
  return chief;
}

Site chief_site(const Finding& finding) {
  if (!finding.decided.empty() && finding.decided.front().site.known()) return finding.decided.front().site;
  const RankCall* chief = chief_side(finding);
  return chief == nullptr ? Site::unknown() : chief->call.site;
}

std::string_view title_of_cause(const Finding& finding) {
  if (finding.kind == Verdict::divergence) return "Where the values differ";
  if (finding.kind == Verdict::crash || finding.kind == Verdict::inconclusive) return "Where it stops";
  const auto differs = [&](const RankCall& side) {
    const RankCall& first = finding.cause.front();
    return side.call.op != first.call.op || side.call.group != first.call.group ||
           side.connecting != first.connecting;
  };
  const bool disagree = finding.kind == Verdict::mismatch || std::ranges::any_of(finding.cause, differs);
  return disagree && finding.kind != Verdict::timeout ? "First disagreement" : "The call that cannot finish";
}

}  // namespace hangfuzz::reports
