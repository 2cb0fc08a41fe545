#include "hangfuzz/trace/origins.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace hangfuzz {

const char* origin_of(std::string_view frames) {
  struct Rule {
    std::string_view file;
    std::string_view function;  // Part of its name.
    const char* origin;
  };
  // The first rule that any frame meets.
  static constexpr std::array rules{
      Rule{"torch/distributed/checkpoint/", "", origin::checkpoint},
      Rule{"torch/distributed/algorithms/join.py", "", origin::join},
      Rule{"torchmetrics/metric.py", "sync", origin::metric_compute},
      Rule{"torch/nn/modules/_functions.py", "forward", origin::batch_norm_forward},
      Rule{"torch/nn/modules/_functions.py", "backward", origin::batch_norm_backward},
      Rule{"torch/nn/parallel/distributed.py", "__init__", origin::ddp_init},
      Rule{"torch/nn/parallel/distributed.py", "_sync_buffers", origin::ddp_buffers},
      Rule{"torch/nn/parallel/distributed.py", "_check_global_requires", origin::join},
      Rule{"torch/nn/parallel/distributed.py", "_pre_forward", origin::ddp_rebuild},
      Rule{"torch/distributed/algorithms/ddp_comm_hooks/", "", origin::ddp_gradients},
      Rule{"zero_redundancy_optimizer.py", "_sync_params", origin::zero_step},
      Rule{"torch/distributed/fsdp/", "unshard", origin::fsdp_unshard},
      Rule{"torch/distributed/fsdp/", "post_backward", origin::fsdp_gradients},
      Rule{"torch/distributed/pipelining/", "", origin::pipeline},
      Rule{"torch/distributed/tensor/parallel/", "", origin::tensor_parallel},
      Rule{"torch/amp/grad_scaler.py", "step", origin::scaler_step},
      Rule{"torch/distributed/distributed_c10d.py", "_object", origin::object_collective},
  };
  constexpr auto none = std::string_view::npos;
  std::string_view frame;
  for (const Rule& rule : rules) {
    for (std::string_view rest = frames; !rest.empty();) {
      frame = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(frame.size() + 1, rest.size()));
      if (frame.find(rule.file) != none && frame.find(rule.function, frame.rfind(' ')) != none) {
        return rule.origin;
      }
    }
  }
  // A collective that C++ makes in backward, with no Python frame of its own, is the reducer's.
  return frame.find("torch/autograd/") != none ? origin::ddp_gradients : "";
}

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
