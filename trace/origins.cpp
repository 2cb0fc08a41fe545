#include "hangfuzz/trace/origins.hpp"

#include <array>
#include <utility>

namespace hangfuzz {

std::string_view explain_origin(std::string_view name) {
  using Entry = std::pair<std::string_view, std::string_view>;
  static constexpr std::array explanations{
      Entry{origin::ddp_init, "DDP checks and copies the model when it is constructed"},
      Entry{origin::ddp_rebuild, "DDP agrees on its buckets in the forward after the first backward"},
      Entry{origin::ddp_buffers, "DDP broadcasts buffers in forward"},
      Entry{origin::ddp_buffers_no_grad, "DDP broadcasts buffers in forward, even without gradients"},
      Entry{origin::ddp_gradients, "DDP all-reduces gradients in backward"},
      Entry{origin::ddp_unused, "DDP agrees on the unused parameters in backward"},
      Entry{origin::batch_norm_forward, "SyncBatchNorm gathers batch statistics in a training forward"},
      Entry{origin::batch_norm_backward, "SyncBatchNorm all-reduces gradient statistics in backward"},
      Entry{origin::scaler_step, "GradScaler reads its overflow flag in step"},
      Entry{origin::scaler_optimizer, "in the optimizer's step, which GradScaler skips after an overflow"},
      Entry{origin::metric_compute, "a metric synchronises across ranks in compute"},
      Entry{origin::join, "Join tells the ranks which of them still have data"},
      Entry{origin::zero_step, "ZeRO broadcasts each updated parameter in step"},
      Entry{origin::fsdp_unshard, "FSDP all-gathers a module's parameters before it runs"},
      Entry{origin::fsdp_gradients, "FSDP reduce-scatters a module's gradients in backward"},
      Entry{origin::tensor_parallel, "a tensor-parallel layer combines its shards"},
      Entry{origin::pipeline, "a pipeline stage exchanges activations and gradients with its neighbours"},
      Entry{origin::expert_dispatch, "expert parallelism exchanges tokens between ranks"},
      Entry{origin::checkpoint, "a distributed checkpoint is planned by all ranks together"},
      Entry{origin::object_collective, "an object collective sends sizes, then bytes"},
  };
  for (const auto& [known, explanation] : explanations) {
    if (known == name) return explanation;
  }
  return {};
}

}  // namespace hangfuzz
