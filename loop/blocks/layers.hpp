// Public: the common layers of a Model.
//
// SyncBatchNorm all-gathers in forward, and all-reduces in backward. MaskedLoss varies the kind `nan`, and
// Attention the kind `oom`.
#pragma once

#include <cstdint>
#include <optional>

#include "hangfuzz/loop/blocks/model.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz {

class Linear : public Layer {
 public:
  Linear(std::int64_t inputs, std::int64_t outputs) : inputs_(inputs), outputs_(outputs) {}
  void build(Model& model, const Site& site) override;

 private:
  std::int64_t inputs_;
  std::int64_t outputs_;
};

// It makes no calls itself, but its running statistics are buffers, which Ddp broadcasts.
class BatchNorm : public Layer {
 public:
  explicit BatchNorm(std::int64_t channels) : channels_(channels) {}
  void build(Model& model, const Site& site) override;

 protected:
  std::int64_t channels_;
};

// In training mode it communicates in every forward, with or without gradients and inside no_sync too.
class SyncBatchNorm : public BatchNorm {
 public:
  explicit SyncBatchNorm(std::int64_t channels, std::optional<Group> group = {})
      : BatchNorm(channels), group_(group) {}
  void forward(Loss& pass, const Site& site) override;

 private:
  std::optional<Group> group_;
};

// A mean over the labelled tokens. The search may give a rank a batch with none, whose loss is then NaN.
class MaskedLoss : public Layer {
 public:
  void forward(Loss& pass, const Site& site) override;
};

class OutOfMemory : public RankError {
 public:
  explicit OutOfMemory(Site where) : RankError("out of memory", where, About::other) {}
};

// Its memory grows with the batch's longest sequence. The search may make its forward throw OutOfMemory.
class Attention : public Layer {
 public:
  void forward(Loss& pass, const Site& site) override;
};

}  // namespace hangfuzz
