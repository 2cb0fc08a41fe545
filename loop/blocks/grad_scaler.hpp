// Public: loss scaling, as torch.amp.GradScaler does it. It makes no calls, so each rank decides alone.
#pragma once

#include <optional>
#include <vector>

#include "hangfuzz/loop/blocks/optimizer.hpp"

namespace hangfuzz {

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  int growth_interval = 2000;
  // ShardedGradScaler: the members all-reduce their verdicts in step, and so skip together. Use it with Fsdp.
  std::optional<Group> sharded_over{};
};

class GradScaler {
 public:
  explicit GradScaler(Rank& rank, GradScalerOptions options = {}, Site site = {});

  // The loss times the scale. The search may make this rank's backward overflow, by an infinite factor.
  // It takes anything that can be multiplied by a double: a Loss, or a tensor.
  template <class T>
  [[nodiscard]] auto scale(const T& loss, Site site = {}) const {
    return loss * factor(site);
  }
  // Divides the gradients by the scale, for clipping. step() does so unless this has.
  void unscale(Optimizer& optimizer, Site site = {});
  // Blocks the host to look at the gradients, and steps only if they are finite. Returns whether it did.
  bool step(Optimizer& optimizer, Site site = {});
  void update();

  [[nodiscard]] double current_scale() const { return scale_; }

 private:
  [[nodiscard]] double factor(const Site& site) const;
  [[nodiscard]] bool finds_overflow(Optimizer& optimizer, const Site& site) const;

  Rank* rank_;
  GradScalerOptions options_;
  double scale_;
  int clean_steps_ = 0;
  bool overflowed_ = false;  // These two are since the last update().
  std::vector<const Optimizer*> unscaled_;
};

}  // namespace hangfuzz
