// Public: the calls of PyTorch's DistributedDataParallel.
//
// The constructor all-gathers and broadcasts the shapes, and broadcasts the state. Forward makes two
// broadcasts, once, to rebuild the buckets, and broadcasts the buffers if the last forward had gradients and
// was outside no_sync. Backward all-reduces each bucket, and once more with find_unused_parameters. It
// averages in the collective, where PyTorch divides and then sums.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "hangfuzz/loop/blocks/join.hpp"
#include "hangfuzz/loop/blocks/model.hpp"
#include "hangfuzz/loop/blocks/parameter.hpp"

namespace hangfuzz {

namespace detail {
class Reducer;
}

struct DdpOptions {
  std::optional<Group> group{};  // By default the world.
  bool broadcast_buffers = true;
  bool find_unused_parameters = false;
  std::optional<double> bucket_cap_mb{};  // By default 1 MiB for the first bucket and 25 MiB for the rest.
  bool init_sync = true;
};

// It declares its parameters replicated.
class Ddp : public Joinable {
 public:
  // While it lives, a forward does not make its backward reduce.
  class [[nodiscard]] NoSync {
   public:
    NoSync(Ddp& ddp, bool active) : ddp_(&ddp), before_(ddp.sync_gradients_) {
      ddp.sync_gradients_ = before_ && !active;
    }
    NoSync(const NoSync&) = delete;
    NoSync& operator=(const NoSync&) = delete;
    ~NoSync() { ddp_->sync_gradients_ = before_; }

   private:
    Ddp* ddp_;
    bool before_;
  };

  explicit Ddp(Model& model, const DdpOptions& options = {}, Site site = {});
  ~Ddp() override;

  Loss forward(const Batch& batch, const ForwardOptions& options = {}, Site site = {});
  // The wrapped model. A forward through it makes none of Ddp's calls.
  [[nodiscard]] Model& module(Site site = {}) const;
  NoSync no_sync(bool active = true) { return {*this, active}; }
  // Makes the next backward reduce, though its forward ran inside no_sync.
  void reduce_next_backward();

  // For a network of your own: give its tensors, and call the four functions below as it runs.
  Ddp(Rank& rank, const std::vector<Parameter>& parameters, std::vector<Buffer> buffers,
      const DdpOptions& options = {}, Site site = {});
  void before_forward(Grad grad, Site site = {});
  // With find_unused_parameters, `unused` lists those that this forward left out. Any others that get no
  // gradient are found by after_backward, which sends their buckets later than PyTorch would.
  void after_forward(Grad grad, std::vector<std::size_t> unused = {});
  // `gradient` holds the parameter's accumulated gradient. after_backward puts the average there.
  void gradient_ready(std::size_t parameter, const Buffer& gradient, Site site = {});
  void after_backward(Site site = {});

 private:
  void shadow(const Site& site) override;
  void after_join(bool last, const Site& site) override;

  void verify_shapes(const std::vector<Parameter>& parameters, const Site& site) const;
  void broadcast_state(int root, const Site& site) const;
  void broadcast_buffers(bool has_data, const Site& site) const;
  [[nodiscard]] int highest_rank_that(bool qualifies, const Site& site) const;

  Model* model_ = nullptr;
  std::vector<Buffer> values_;
  std::vector<Buffer> buffers_;  // Empty if they are not broadcast.
  std::unique_ptr<detail::Reducer> reducer_;
  bool sync_gradients_ = true;
  bool sync_buffers_ = true;  // PyTorch's require_forward_param_sync.
};

}  // namespace hangfuzz
