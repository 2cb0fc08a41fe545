// Public: the calls of PyTorch's fully_shard (FSDP2). They carry shapes and no values.
//
// Forward all-gathers each unit. Backward all-gathers one unit ahead, reduce-scatters each unit, and with
// `replicas` all-reduces it. The Model is not changed, so run every forward through the wrapper.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "hangfuzz/loop/blocks/model.hpp"

namespace hangfuzz {

struct FsdpOptions {
  std::optional<Group> group{};            // The ranks that share the parameters; by default the world.
  std::optional<Group> replicas{};         // Hybrid sharding: the ranks that hold the same shard as this one.
  std::vector<std::size_t> root_layers{};  // These form one unit, the root. Each other layer is a unit.
  bool reshard_after_forward = true;       // The root never does.
  bool prefetch_forward = false;           // Backward always fetches one unit ahead.
};

class Fsdp {
 public:
  explicit Fsdp(Model& model, FsdpOptions options = {}, Site site = {});
  Fsdp(const Fsdp&) = delete;
  Fsdp& operator=(const Fsdp&) = delete;

  Loss forward(const Batch& batch, const ForwardOptions& options = {}, Site site = {});
  [[nodiscard]] Model& module() const { return *model_; }

  // While it is off, backward keeps its gradients for the next one that reduces.
  void set_gradient_sync(bool on) { sync_gradients_ = on; }
  void set_reshard_after_backward(bool on) { reshard_after_backward_ = on; }
  // Turns both on, and reduces the gradients that were kept.
  void reduce_gradients(Site site = {});
  // clip_grad_norm_: the norm is all-reduced.
  void clip_grad_norm(Site site = {}) const;
  // full_tensor() of every parameter. All members must call it.
  void full_state_dict(Site site = {}) const;

 private:
  struct Unit {
    std::int64_t shard = 0;  // Elements on each member. A unit with none makes no calls.
    bool unsharded = false;
    std::int64_t gradients = 0;  // Elements of the shard that have a gradient yet to be reduced.
    std::optional<Work> gathering{};
  };

  [[nodiscard]] std::int64_t shard_of(const Parameter& parameter) const;
  [[nodiscard]] bool is_unit(std::size_t layer) const { return units_[layer].shard != 0; }
  void run_unit(std::size_t layer, Unit* previous, Loss& pass, const Site& site);
  void prefetch(Unit& unit, const Site& site) const;
  void unshard(Unit& unit, const Site& site) const;
  void before_backward(Unit& unit, Unit* next, const Site& site) const;
  void after_backward(Unit& unit, const Site& site);
  void finish_backward(const Site& site);

  Model* model_;
  FsdpOptions options_;
  Group group_;
  Unit root_;
  std::vector<Unit> units_;  // By layer.
  std::vector<Work> reducing_;
  bool sync_gradients_ = true;
  bool reshard_after_backward_ = true;
};

}  // namespace hangfuzz
