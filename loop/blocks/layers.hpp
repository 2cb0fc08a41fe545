// Public: the common layers of a Model.
#pragma once

#include <cstdint>
#include <optional>

#include "hangfuzz/loop/blocks/model.hpp"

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

}  // namespace hangfuzz
