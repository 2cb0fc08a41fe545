// Warns of ranks that wait under a default timeout while another loops over data.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "hangfuzz/loop/driver.hpp"

namespace hangfuzz::script {

class LoneWork {
 public:
  // A rank has read data or run the model since its last call. `loop` is set if it did so many times.
  void note(const std::string& call, int members, int rank, const std::optional<Site>& loop, double timeout);
  // Call it when all ranks have ended.
  void report(detail::Simulation& simulation) const;

 private:
  struct Before {
    int workers = 0;
    std::optional<Warning> warning{};
  };

  std::map<std::string, Before> calls_;  // Those before which not every member has worked.
};

}  // namespace hangfuzz::script
