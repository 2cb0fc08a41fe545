#include "hangfuzz/loop/blocks/layers.hpp"

#include <limits>

#include "hangfuzz/loop/blocks/support.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {
namespace {

constexpr Point nan_loss{.name = "loss.nan",
                         .kind = "nan",
                         .story = "rank {rank}'s loss is NaN in forward {occurrence}",
                         .assumption = "a batch can give a loss that is not finite"};
constexpr Point out_of_memory{.name = "forward.oom",
                              .kind = "oom",
                              .story = "rank {rank} runs out of memory in forward {occurrence}",
                              .assumption = "a batch can be too large for the GPU"};

}  // namespace

void Linear::build(Model& model, const Site& site) {
  model.add_parameter("weight", {outputs_, inputs_}, site);
  model.add_parameter("bias", {outputs_}, site);
}

void BatchNorm::build(Model& model, const Site& site) {
  model.add_parameter("weight", {channels_}, site);
  model.add_parameter("bias", {channels_}, site);
  model.add_buffer(channels_, model.dtype(), site);  // The running mean,
  model.add_buffer(channels_, model.dtype(), site);  // the running variance
  model.add_buffer(1, DType::i64, site);             // and the number of batches seen.
}

void SyncBatchNorm::forward(Loss& pass, const Site& site) {
  const Model& model = pass.model();
  const Group group = group_.value_or(model.rank().world());
  if (!model.training() || detail::own_group(group, "SyncBatchNorm", site).size() == 1) return;

  // Each rank's mean, inverse deviation and count. The host then drops the ranks whose count is 0.
  const Site here = site.via(origin::batch_norm_forward);
  const std::int64_t statistics = (2 * channels_) + 1;
  group.all_gather(model.activation(statistics * group.size(), here), model.activation(statistics, here),
                   here);
  model.block_host(here);

  if (!pass.requires_grad()) return;
  pass.on_backward([&model, group, count = 2 * channels_](const Site& backward) {
    group.all_reduce(model.activation(count, backward), Reduction::sum,
                     backward.via(origin::batch_norm_backward));
  });
}

void MaskedLoss::forward(Loss& pass, const Site& site) {
  if (pass.model().rank().vary(nan_loss, false, site)) pass = pass * std::numeric_limits<double>::quiet_NaN();
}

void Attention::forward(Loss& pass, const Site& site) {
  if (pass.model().rank().vary(out_of_memory, false, site)) throw OutOfMemory{site};
}

}  // namespace hangfuzz
