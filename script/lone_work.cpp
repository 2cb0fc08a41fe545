#include "hangfuzz/script/lone_work.hpp"

#include <fmt/core.h>

namespace hangfuzz::script {

void LoneWork::note(const std::string& call, int members, int rank, const std::optional<Site>& loop,
                    double timeout) {
  Before& before = calls_[call];
  if (loop && !before.warning) {
    before.warning = {.summary = fmt::format(
                          "rank {} loops over data alone, while others wait for it under the default timeout "
                          "of {:g} s: share the work, or give the group a longer timeout",
                          rank, timeout),
                      .site = *loop};
  }
  if (++before.workers == members) calls_.erase(call);
}

void LoneWork::report(detail::Simulation& simulation) const {
  for (const auto& [call, before] : calls_) {
    if (before.warning) simulation.report(*before.warning);
  }
}

}  // namespace hangfuzz::script
