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
      if (any_side([&](const RankCall& side) { return side.call.op != finding.cause.front().call.op; })) {
        return "on real Gloo the job freezes here without a message until the group's timeout (30 minutes by "
               "default); a rank that exits makes its peers raise a connection error";
      }
      return "real Gloo does not check this: a rank may abort, freeze, or carry on with wrong data";
    case Verdict::hang:
      if (!nccl) {
        return "on real Gloo the job freezes without a message until the group's timeout (30 minutes by "
               "default); a rank that exits makes its peers raise a connection error";
      }
      if (any_side([](const RankCall& side) { return side.connecting; })) {
        return "on GPUs the job freezes while NCCL sets up a communicator, with no message until a timeout";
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

}  // namespace

void advise(Finding& finding) {
  if (finding.kind == Verdict::inconclusive) return;
  if (finding.hint.empty()) finding.hint = hint_for(finding);
  const std::string_view symptom = symptom_of(finding);
  if (!symptom.empty() && std::ranges::find(finding.notes, symptom) == finding.notes.end()) {
    finding.notes.emplace_back(symptom);
  }
}

}  // namespace hangfuzz::reports
