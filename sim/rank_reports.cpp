// What the run keeps of each kind of report in loop/report.hpp.
#include <algorithm>

#include "hangfuzz/sim/engine.hpp"

namespace hangfuzz::sim {
namespace {

void keep_report(Engine& engine, detail::Note note) {
  if (std::ranges::find(engine.notes, note.text) == engine.notes.end())
    engine.notes.push_back(std::move(note.text));
}

void keep_report(Engine& engine, Warning warning) { engine.warnings.push_back(std::move(warning)); }

void keep_report(Engine& engine, detail::InconclusiveIfWrong report) {
  if (engine.instead_of_finding.empty()) engine.instead_of_finding = std::move(report.cause);
}

void keep_report(Engine& engine, detail::InconclusiveIfClean report) {
  if (engine.instead_of_ok) return;
  engine.instead_of_ok = {
      .kind = Verdict::inconclusive, .summary = std::move(report.cause), .detail = std::move(report.detail)};
}

void keep_report(Engine& engine, detail::LeftOut part) { engine.left_out.push_back(std::move(part.what)); }

void keep_report(Engine& engine, detail::RuleSet rules) {
  if (std::ranges::find(engine.rules, rules.name) == engine.rules.end())
    engine.rules.emplace_back(rules.name);
}

void keep_report(Engine& engine, detail::LineStatus line) {
  engine.lines.push_back({{line.site, std::move(line.holds)}, line.ran});
}

void keep_report(Engine& engine, detail::RetractedPoint point) {
  engine.retracted.push_back(std::move(point.name));
}

void keep_report(Engine& engine, detail::FailedAfterShortEpoch /*report*/) {
  engine.suspects_short_epochs = true;
}

void keep_report(Engine& engine, detail::StartedAtSnapshot /*report*/) { engine.used_snapshots = true; }

void keep_report(Engine& engine, detail::ShortenedInnerLoop loop) {
  engine.short_loops =
      std::max(engine.short_loops, loop.makes_calls ? ShortLoops::with_calls : ShortLoops::without_calls);
}

void keep_report(Engine& engine, const detail::Contribution& contribution) {
  engine.contributions.push_back(contribution);
}

void keep_report(Engine& engine, const detail::TestLogEntry& entry) { entry.add_to(engine.tests); }

}  // namespace

void SimulatedRank::report(detail::Report report) {
  std::visit([this](auto& kind) { keep_report(*engine_, std::move(kind)); }, report);
}

}  // namespace hangfuzz::sim
