#include "hangfuzz/fuzz/plan_order.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "hangfuzz/fuzz/branch_points.hpp"

namespace hangfuzz::fuzz {

PlanOrder::PlanOrder(BoundaryPlans boundary, PlansBehind plans_behind)
    : boundary_(std::move(boundary)), plans_behind_(std::move(plans_behind)) {}

const Plan* PlanOrder::at(std::size_t index) {
  while (plans_.size() <= index && extend()) {
  }
  return index < plans_.size() ? &plans_[index] : nullptr;
}

bool PlanOrder::extend() {
  const bool has_boundary = taken_ < boundary_.plans.size();
  if (!has_boundary || (plans_.size() >= boundary_.kinds && plans_.size() % 2 == 0)) {
    if (!gates_.empty()) {
      // The best plan behind each gate comes before the others of any.
      std::vector<Plan> found = plans_behind_(gates_.front());
      gates_.pop_front();
      if (!found.empty()) behind_.push_front(std::move(found.front()));
      if (!found.empty()) std::move(found.begin() + 1, found.end(), std::back_inserter(behind_));
    }
    if (!behind_.empty()) {
      plans_.push_back(std::move(behind_.front()));
      behind_.pop_front();
      return true;
    }
  }
  if (!has_boundary) return !gates_.empty();
  const Plan& plan = plans_.emplace_back(std::move(boundary_.plans[taken_++]));
  const Choice& choice = plan.choices.front();
  const auto opens_the_same = [&](const Plan& other) {
    return other.world_size == plan.world_size && other.choices.front().point == choice.point;
  };
  if (branch::is_turn(choice) && choice.rank == no_rank && std::ranges::count_if(plans_, opens_the_same) == 1)
    gates_.push_back(plan);
  return true;
}

}  // namespace hangfuzz::fuzz
