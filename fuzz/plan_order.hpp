// The plans that a campaign tries before, and between, its random ones.
//
// First come up to three of the user's own tests that can go another way on one rank, then one variation of
// every kind that a plain run reached, then the other boundary plans.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <vector>

#include "hangfuzz/fuzz/boundary_plans.hpp"

namespace hangfuzz::fuzz {

// The boundary plans, with those mixed in that vary the code behind a test which all ranks turn together.
// That code takes runs to survey, so it is not looked at before the search gets that far.
class PlanOrder {
 public:
  using PlansBehind = std::function<std::vector<Plan>(const Plan& gate)>;

  PlanOrder() = default;
  PlanOrder(BoundaryPlans boundary, PlansBehind plans_behind);

  // How many come first because each is the first of its kind.
  [[nodiscard]] std::size_t kinds() const { return boundary_.kinds; }
  // Null past the last. It is valid until the next call.
  const Plan* at(std::size_t index);

 private:
  bool extend();

  BoundaryPlans boundary_;
  PlansBehind plans_behind_;
  std::size_t taken_ = 0;  // Of the boundary plans.
  std::deque<Plan> gates_;
  std::deque<Plan> behind_;
  std::vector<Plan> plans_;
};

}  // namespace hangfuzz::fuzz
