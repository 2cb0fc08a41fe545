#include "hangfuzz/fuzz/uncut_control.hpp"

#include <fmt/core.h>

#include <utility>

#include "hangfuzz/fuzz/space.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::fuzz {

namespace {

bool shows_the_same(const std::optional<Finding>& control, const Finding& finding) {
  return control && (identity_of(*control).explains(identity_of(finding)) ||
                     identity_of(finding).explains(identity_of(*control)));
}

Finding blame_the_cut(Finding finding, const std::optional<Finding>& control, std::string_view option) {
  finding.kind = Verdict::inconclusive;
  finding.after_short_epoch = true;
  finding.summary = fmt::format("the script fails {} {}: {}", control ? "perhaps because of" : "only with",
                                option, finding.summary);
  finding.hint = fmt::format("give {} a larger number, or use --steps alone", option);
  if (control) finding.notes.push_back("a run without it ended otherwise: " + control->summary);
  return finding;
}

}  // namespace

UncutControl::Control::Control(Target target, std::function<void(Rank&)> body, std::function<void()> on_wait)
    : target_(std::move(target)),
      worker_(target_, totals_, std::move(on_wait)),
      time_left_(target_.settings.control_seconds) {
  target_.loop.body = std::move(body);
  target_.settings.show_output = target_.settings.keep_trace = false;
}

std::optional<Finding> UncutControl::Control::run(const Finding& finding) {
  const auto started = std::chrono::steady_clock::now();
  std::optional<Finding> outcome;
  try {
    outcome = worker_.run(plan_of(finding.world_size, finding.choices), 0, false, time_left_).finding;
  } catch (const BadInput& error) {  // Whole epochs may not fit in memory.
    outcome = Finding{.kind = Verdict::inconclusive, .summary = error.what()};
  }
  time_left_ -= std::chrono::steady_clock::now() - started;
  return outcome;
}

UncutControl::UncutControl(const Target& target, const std::function<void()>& on_wait)
    : uncut_(target, target.loop.uncut_body, on_wait),
      whole_loops_(target, target.loop.body_with_whole_loops, on_wait) {
  for (const auto& [name, value] : target.job.parameters) {
    if (name.starts_with("short-")) option_ += (option_.empty() ? "--" : ", --") + name;
  }
}

Finding UncutControl::check(Finding finding) {
  if (whole_loops_.exists() && finding.kind != Verdict::inconclusive) {
    finding.notes.emplace_back(
        "a loop that is cut leaps to its last turn. If the job keeps a count of its own that must agree with "
        "that, "
        "cut it by --steps instead");
  }
  const ShortLoops loops = std::exchange(finding.short_loops, ShortLoops::none);
  if (std::exchange(finding.after_short_epoch, false) && finding.kind == Verdict::crash && uncut_.exists()) {
    const std::optional<Finding> control = uncut_.run(finding);
    return shows_the_same(control, finding) ? finding : blame_the_cut(finding, control, option_);
  }
  if (loops == ShortLoops::none || finding.kind == Verdict::inconclusive || !whole_loops_.exists())
    return finding;
  const std::optional<Finding> control = whole_loops_.run(finding);
  if (shows_the_same(control, finding)) {
    finding.notes.emplace_back("a run with the inner loops whole ends in the same way");
    return finding;
  }
  // In whole loops a choice falls on another turn. Turns without calls cannot have changed which calls pair.
  const bool is_refuted = finding.choices.empty() && (!control || control->kind != Verdict::inconclusive);
  if (is_refuted || loops == ShortLoops::with_calls) return blame_the_cut(finding, control, "--short-loops");
  finding.notes.push_back(fmt::format(
      "a run with the inner loops whole did not confirm it ({}), but their dropped turns make no call",
      control ? control->summary : "its choices fall on other turns there"));
  return finding;
}

}  // namespace hangfuzz::fuzz
