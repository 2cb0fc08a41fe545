#include "hangfuzz/reports/advice.hpp"

#include <algorithm>

#include "hangfuzz/reports/hints.hpp"

namespace hangfuzz::reports {
namespace {

// Empty where the summary already says all that a user would see.
std::string_view symptom_of(const Finding& finding) {
  const bool nccl = finding.backend == Backend::nccl;
  const auto any_side = [&](auto test) { return std::ranges::any_of(finding.cause, test); };
  switch (finding.kind) {
    case Verdict::mismatch:
      if (nccl) {
        return "on GPUs, NCCL does not check this and its behaviour is undefined: the job may freeze, crash "
               "or "
               "use wrong data, and some ranks may run on, so stack traces can point at later lines";
      }
      if (any_side([](const RankCall& side) { return side.call.op == Op::exit; })) {
        return "on real Gloo the waiting ranks raise a connection error once their peer has exited, and "
               "freeze "
               "for as long as it lingers";
      }
      if (any_side([&](const RankCall& side) { return side.call.op != finding.cause.front().call.op; })) {
        return "on real Gloo the job freezes here without a message until the group's timeout (30 minutes by "
               "default)";
      }
      return "real Gloo does not check this: a rank may abort, freeze, or carry on with wrong data";
    case Verdict::hang:
      if (!nccl) {
        return "on real Gloo the job freezes without a message until the group's timeout (30 minutes by "
               "default)";
      }
      if (any_side([](const RankCall& side) { return side.connecting && side.call.communicator > 0; })) {
        return "a tensor on a GPU that the rank has not used in this group needs a new connection (a "
               "communicator), "
               "which all ranks must join; on GPUs the job freezes there without a message until a timeout";
      }
      if (any_side([](const RankCall& side) { return side.call.op == Op::split; }))
        return "on GPUs the job freezes without a message, and no timeout ends a split";
      if (any_side([](const RankCall& side) { return side.connecting; })) {
        return "NCCL connects ranks in the first call that needs them, and holds the host there even if the "
               "call is asynchronous; on GPUs the job freezes without a message";
      }
      return "on GPUs the job freezes without a message, often at full GPU utilisation, until the NCCL "
             "timeout "
             "(10 minutes by default); stack traces show where each host waits, not the cause";
    case Verdict::divergence:
      return "on real hardware nothing fails: the job finishes, and its ranks hold different or mixed-up "
             "values";
    default:
      return {};
  }
}

void add_note(Finding& finding, std::string_view note) {
  if (!note.empty() && std::ranges::find(finding.notes, note) == finding.notes.end())
    finding.notes.emplace_back(note);
}

}  // namespace

void suggest_fix(Finding& finding) {
  if (finding.hint.empty()) finding.hint = hint_for(finding);
  if (finding.hint.empty() && finding.kind == Verdict::mismatch) {
    add_note(
        finding,
        "ranks pair their calls by order alone, and the calls do not show which side is wrong: look just "
        "before them for a branch, a loop count or a size that can differ between ranks");
  }
}

void advise(Finding& finding) {
  if (finding.kind == Verdict::inconclusive) return;
  suggest_fix(finding);
  add_note(finding, symptom_of(finding));
}

}  // namespace hangfuzz::reports
