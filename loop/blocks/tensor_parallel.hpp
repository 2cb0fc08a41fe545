// Public: a linear layer split over a group, as ColwiseParallel and RowwiseParallel split it. They come in
// pairs, and all members must run batches of one size.
//
// Making one scatters and broadcasts its weights. They carry shapes and no values.
#pragma once

#include <cstdint>

#include "hangfuzz/loop/blocks/model.hpp"

namespace hangfuzz {

// Each member computes some of the outputs. Backward all-reduces the input's gradient.
class ColwiseLinear : public Layer {
 public:
  ColwiseLinear(std::int64_t inputs, std::int64_t outputs, Group group)
      : inputs_(inputs), outputs_(outputs), group_(group) {}
  void build(Model& model, const Site& site) override;
  void forward(Loss& pass, const Site& site) override;

 private:
  std::int64_t inputs_;
  std::int64_t outputs_;
  Group group_;
};

// Each member takes some of the inputs. Forward all-reduces the output.
class RowwiseLinear : public Layer {
 public:
  RowwiseLinear(std::int64_t inputs, std::int64_t outputs, Group group)
      : inputs_(inputs), outputs_(outputs), group_(group) {}
  void build(Model& model, const Site& site) override;
  void forward(Loss& pass, const Site& site) override;

 private:
  std::int64_t inputs_;
  std::int64_t outputs_;
  Group group_;
};

}  // namespace hangfuzz
