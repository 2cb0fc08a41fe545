#pragma once

#include <map>
#include <string>
#include <vector>

#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz::fuzz {

// Each distinct finding once. What it holds does not depend on the order in which they were added.
class Findings {
 public:
  static constexpr std::size_t max_reported = 20;

  // Of two with one identity it keeps the earlier run's. Returns whether the identity is new.
  bool add(Finding finding);
  // By their first run, less those that are another with more sides. Those of saved cases alone come last.
  [[nodiscard]] std::vector<Finding> distinct() const;
  // The first of those. If there are more than a reader can use, a note says so.
  [[nodiscard]] std::vector<Finding> to_report(std::vector<std::string>& notes) const;
  [[nodiscard]] std::size_t size() const { return by_identity_.size(); }

 private:
  std::map<Identity, Finding> by_identity_;
};

}  // namespace hangfuzz::fuzz
