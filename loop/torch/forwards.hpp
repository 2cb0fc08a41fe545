// Not public: what a rank's data can do to its model's forward pass.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "hangfuzz/loop/rank.hpp"

namespace hangfuzz::libtorch::detail {

// LibTorch's modules have no hooks, so passes are told from their operators. A layer is an operator that
// takes a trained weight and something else, and a pass begins at one whose other inputs are plain data. Each
// variation enters there, before anything that the model or the loop reduces.
class Forwards {
 public:
  explicit Forwards(Rank& rank) : rank_(&rank) {}

  // Returns whether the operator's first result is to go through `vary_output`. It may throw an injected
  // error.
  bool before(const c10::OperatorHandle& op, std::span<const at::Tensor> tensors);
  at::Tensor vary_output(const at::Tensor& output);
  // Call it when a tensor is given to a collective. Ranks may then hold equal values, which must stay so.
  void end_effect() { effect_ = {}; }

 private:
  using Layer = std::pair<const void*, const c10::FunctionSchema*>;  // Its first weight, and its operator.
  struct Effect {
    double noise = 0;
    bool not_finite = false;
    bool has_entered = false;
  };
  struct Evaluation {
    std::int64_t after_passes = -1;
    int times_worse = 0;
  };

  void begin_pass(std::span<const at::Tensor> data);
  // A bit for each point. Ranks with the same data, such as a tensor-parallel group, get the same.
  unsigned choose_for(std::uint64_t digest, std::initializer_list<Point> points, const Site& site);

  Rank* rank_;
  std::set<Layer> layers_;        // As seen in training. Without autograd nothing else tells them apart
  std::set<Layer> first_layers_;  // from, say, an optimizer's arithmetic.
  Layer current_first_{};
  Effect effect_;
  std::int64_t training_passes_ = 0;
  std::map<std::uint64_t, Evaluation> evaluations_;  // By the user's stack.
  std::map<std::uint64_t, int> times_seen_;          // By a digest of the data.
};

}  // namespace hangfuzz::libtorch::detail
