#pragma once

#include <map>
#include <vector>

#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::fuzz {

// Each distinct finding once. What it holds does not depend on the order in which they were added.
class Findings {
 public:
  // Of two with one identity it keeps the earlier run's. Returns whether the identity is new.
  bool add(Finding finding);
  // By their first run, less those that are another with more sides. Those of saved cases alone come last.
  [[nodiscard]] std::vector<Finding> distinct() const;
  [[nodiscard]] std::size_t size() const { return by_identity_.size(); }

 private:
  std::map<Identity, Finding> by_identity_;
};

}  // namespace hangfuzz::fuzz
