#include "hangfuzz/fuzz/uncut_control.hpp"

#include <fmt/core.h>

#include <utility>

#include "hangfuzz/fuzz/space.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::fuzz {

UncutControl::UncutControl(Target target)
    : uncut_(std::move(target)), time_left_(uncut_.settings.control_seconds) {
  uncut_.loop.body = uncut_.loop.uncut_body;
  uncut_.settings.show_output = uncut_.settings.keep_trace = false;
}

Finding UncutControl::check(Finding finding) {
  if (!std::exchange(finding.after_short_epoch, false) || finding.kind != Verdict::crash || !uncut_.loop.body)
    return finding;
  const auto started = std::chrono::steady_clock::now();
  std::optional<Finding> uncut;
  try {
    uncut = worker_.run(plan_of(finding.world_size, finding.choices), 0, false, time_left_).finding;
  } catch (const BadInput& error) {  // Whole epochs may not fit in memory.
    uncut = Finding{.kind = Verdict::inconclusive, .summary = error.what()};
  }
  time_left_ -= std::chrono::steady_clock::now() - started;
  if (uncut && (identity_of(*uncut).explains(identity_of(finding)) ||
                identity_of(finding).explains(identity_of(*uncut))))
    return finding;

  finding.kind = Verdict::inconclusive;
  finding.summary = fmt::format("the script fails {} --short-epochs: {}",
                                uncut ? "perhaps because of" : "only with", finding.summary);
  finding.hint = "give --short-epochs more batches, or use --steps alone";
  if (uncut) finding.notes.push_back("a run without it ended otherwise: " + uncut->summary);
  return finding;
}

}  // namespace hangfuzz::fuzz
