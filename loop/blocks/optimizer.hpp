// Public: optimizers, and the averaging of gradients by hand.
#pragma once

#include <cstdint>

#include "hangfuzz/loop/blocks/model.hpp"

namespace hangfuzz {

// What GradScaler needs of an optimizer.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  void step(Site site = {}) { apply(site); }
  // Multiplies every gradient by `factor`, without blocking the host.
  virtual void scale_gradients(double factor, const Site& site) = 0;
  // Whether no gradient holds an infinity or a NaN. It blocks the host.
  virtual bool gradients_finite(const Site& site) = 0;

 protected:
  virtual void apply(const Site& site) = 0;
};

// Plain gradient descent on a Model. Its step does not block the host.
class Sgd : public Optimizer {
 public:
  explicit Sgd(Model& model, double learning_rate = 0.125) : model_(&model), learning_rate_(learning_rate) {}

  void zero_grad(Site site = {}) const;
  void set_learning_rate(double learning_rate) { learning_rate_ = learning_rate; }
  void scale_gradients(double factor, const Site& site) override;
  bool gradients_finite(const Site& site) override;

 protected:
  void apply(const Site& site) override;
  void update(const Parameter& parameter, const Site& site) const;
  [[nodiscard]] Model& model() const { return *model_; }

 private:
  Model* model_;
  double learning_rate_;
};

// Gradient accumulation, as Accelerate counts it: a step after every so many batches, and after the last.
class Accumulation {
 public:
  explicit Accumulation(std::int64_t batches, Site site = {});

  // Run the other batches inside Ddp::no_sync, or with Fsdp's gradient sync off.
  [[nodiscard]] bool steps_after(const Batch& batch) const {
    return batch.last || (batch.index + 1) % batches_ == 0;
  }

 private:
  std::int64_t batches_;
};

// One all-reduce of all the model's gradients, as a loop without Ddp makes it.
void average_gradients(const Model& model, const Group& group, Site site = {});

}  // namespace hangfuzz
