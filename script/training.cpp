#include "hangfuzz/script/training.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hangfuzz::script {

void Training::note_none(Message& report) {
  const std::string_view built = report.text();
  if (built_.empty()) built_ = built;
  while (!report.at_end()) {
    const std::string_view traceback = report.text();
    if (std::ranges::find(tracebacks_, traceback) == tracebacks_.end()) tracebacks_.emplace_back(traceback);
  }
}

void Training::judge(detail::Simulation& simulation) const {
  // After a fault, a job may rightly have nothing to do.
  if (ran_ || built_.empty() || !simulation.planned().empty()) return;
  simulation.report(detail::InconclusiveIfClean{
      fmt::format(
          "the script builds {}, but no rank makes a forward pass, so its training was not checked. {}",
          built_,
          tracebacks_.empty() ? "Is its data missing, or its work already done?"
                              : "It printed an error and went on"),
      fmt::format("{}", fmt::join(tracebacks_, "\n\n"))});
}

}  // namespace hangfuzz::script
