// Public: a stand-in for a network. It has the tensors and makes the calls of the real one, but its only
// arithmetic is enough to tell replicas apart: each gradient is a number that depends on the batch.
#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/loop/blocks/data.hpp"
#include "hangfuzz/loop/blocks/parameter.hpp"
#include "hangfuzz/loop/rank.hpp"

namespace hangfuzz {

class Model;

struct ForwardOptions {
  Grad grad = Grad::enabled;
  std::vector<std::size_t> skip{};   // Layers that this batch does not pass through.
  bool input_requires_grad = false;  // As it does in a pipeline stage after the first.
};

inline const ForwardOptions no_grad{.grad = Grad::disabled};

// The result of a forward, with the steps of its backward.
class Loss {
 public:
  using Step = std::function<void(const Site&)>;

  Loss(Model& model, const Batch& batch, const ForwardOptions& options);

  void backward(Site site = {});
  // Blocks the host.
  [[nodiscard]] double item(Site site = {}) const;
  // The value as one f32 on the model's device. It does not block.
  [[nodiscard]] Buffer buffer(Site site = {}) const;
  // Blocks the host.
  [[nodiscard]] bool is_finite(Site site = {}) const { return std::isfinite(item(site)); }
  // The loss times `factor`, whose gradients are scaled alike.
  [[nodiscard]] Loss operator*(double factor) const;

  // For layers and wrappers.
  [[nodiscard]] Model& model() const { return *model_; }
  [[nodiscard]] const Batch& batch() const { return batch_; }
  // Whether the output so far takes a gradient, as it does once a layer with parameters has run.
  [[nodiscard]] bool requires_grad() const { return requires_grad_; }
  // Backward runs its steps last first. Without gradients they are dropped.
  void on_backward(Step step);

 private:
  friend class Model;
  struct Entry {
    Step step;
    std::size_t parameter;  // If there is no step, this one gets its gradient.
  };

  Model* model_;
  Batch batch_;
  Grad grad_;
  double value_;
  bool requires_grad_;
  std::vector<Entry> tape_;
};

// Derive from it for a layer with calls of its own.
class Layer {
 public:
  virtual ~Layer() = default;
  // Adds the layer's parameters and buffers to the model.
  virtual void build(Model& /*model*/, const Site& /*site*/) {}
  // Makes the forward's calls and records the backward's. The layer's parameters get their gradients after
  // the steps that it records.
  virtual void forward(Loss& /*pass*/, const Site& /*site*/) {}
};

// Lets a model be written as a list of layers.
struct AnyLayer {
  template <std::derived_from<Layer> T>
  AnyLayer(T given) : layer(std::make_shared<T>(std::move(given))) {}  // NOLINT(google-explicit-constructor)
  std::shared_ptr<Layer> layer;
};

struct ModelOptions {
  std::optional<Device> device{};  // By default the current one.
  DType dtype = DType::f32;
  bool shape_only = false;  // For a model of any size. No values flow, so no divergence can show.
};

class Model {
 public:
  // What a wrapper is told during backward, whoever ran the forward.
  struct Hooks {
    std::function<void(std::size_t parameter, const Site&)> gradient_ready{};
    std::function<void(const Site&)> backward_done{};
  };
  // The parameters of one layer are those from `first` up to `end`.
  struct Span {
    std::size_t first = 0;
    std::size_t end = 0;
  };

  Model(Rank& rank, const std::vector<AnyLayer>& layers, ModelOptions options = {}, Site site = {});
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  Loss forward(const Batch& batch, const ForwardOptions& options = {}, Site site = {});
  void train() { training_ = true; }
  void eval() { training_ = false; }
  [[nodiscard]] bool training() const { return training_; }

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] const std::vector<Buffer>& buffers() const { return buffers_; }
  // For a loop that keeps its replicas equal by hand. Ddp declares this itself.
  void declare_replicated(const Group& group, Site site = {}) const;

  // For layers and wrappers.
  [[nodiscard]] Rank& rank() const { return *rank_; }
  [[nodiscard]] Device device() const { return flag_.device(); }
  [[nodiscard]] DType dtype() const { return options_.dtype; }
  void add_parameter(const char* name, std::vector<std::int64_t> shape, const Site& site);
  void add_buffer(std::int64_t count, DType dtype, const Site& site);
  // A shape-only buffer of the model's dtype, on its device.
  [[nodiscard]] Buffer activation(std::int64_t count, const Site& site) const;
  // Holds the host until the device's current stream is idle, as reading any tensor does.
  void block_host(const Site& site) const;
  [[nodiscard]] std::size_t layer_count() const { return layers_.size(); }
  [[nodiscard]] Span parameters_of(std::size_t layer) const { return spans_[layer]; }
  // The layers that a forward with these options passes through.
  [[nodiscard]] std::vector<std::size_t> route(const ForwardOptions& options, const Site& site) const;
  void run_layer(std::size_t layer, Loss& pass, const Site& site);
  [[nodiscard]] Hooks& hooks() { return hooks_; }

 private:
  [[nodiscard]] Buffer allocate(std::int64_t count, DType dtype, const Site& site) const;

  Rank* rank_;
  ModelOptions options_;
  Buffer flag_;
  bool training_ = true;
  std::vector<std::shared_ptr<Layer>> layers_;
  std::vector<Span> spans_;
  std::vector<Parameter> parameters_;
  std::vector<Buffer> buffers_;
  Hooks hooks_;
};

}  // namespace hangfuzz
