"""Megatron-core's GPT, DDP, optimizer and schedules. The arguments are the tensor and pipeline sizes.

With --bug, the last stage skips the optimizer's step if its loss is not finite.
"""

import os
import sys

import torch
import torch.distributed as dist

if not hasattr(torch.jit, "script"):  # Megatron-core 0.16 needs it.
    torch.jit.script = lambda function: function

from megatron.core import distributed, parallel_state
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.tensor_parallel import model_parallel_cuda_manual_seed
from megatron.core.transformer import TransformerConfig

TENSOR, PIPELINE, LENGTH, BATCH, WORDS = int(sys.argv[1]), int(sys.argv[2]), 8, 2, 64
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
parallel_state.initialize_model_parallel(TENSOR, PIPELINE)
torch.manual_seed(0)
model_parallel_cuda_manual_seed(0)
config = TransformerConfig(
    num_layers=2,
    hidden_size=16,
    num_attention_heads=2,
    tensor_model_parallel_size=TENSOR,
    pipeline_model_parallel_size=PIPELINE,
    pipeline_dtype=torch.float32,
    finalize_model_grads_func=distributed.finalize_model_grads,
)
first, last = parallel_state.is_pipeline_first_stage(), parallel_state.is_pipeline_last_stage()
gpt = GPTModel(config, get_gpt_layer_local_spec(), WORDS, LENGTH, pre_process=first, post_process=last)
model = distributed.DistributedDataParallel(config, distributed.DistributedDataParallelConfig(), gpt.cuda())
optimizer = get_megatron_optimizer(OptimizerConfig(optimizer="adam", lr=1e-3), [model])
source = torch.Generator().manual_seed(parallel_state.get_data_parallel_rank())
batches = iter(torch.randint(WORDS, (8, BATCH, LENGTH + 1), generator=source))


def forward_step(data, model):
    rows = next(data).cuda()
    positions = torch.arange(LENGTH, device="cuda").expand(BATCH, -1)
    future = torch.ones(1, 1, LENGTH, LENGTH, dtype=torch.bool, device="cuda").triu(1)
    losses = model(rows[:, :-1].contiguous(), positions, future, labels=rows[:, 1:].contiguous())
    return losses, lambda out: (out.mean(), {"loss": out.mean().detach()})


for _ in range(3):
    model.zero_grad_buffer()
    optimizer.zero_grad()
    logged = get_forward_backward_func()(
        forward_step_func=forward_step,
        data_iterator=batches,
        model=[model],
        num_microbatches=2,
        seq_length=LENGTH,
        micro_batch_size=BATCH,
        forward_only=False,
    )
    if "--bug" in sys.argv and not all(entry["loss"].isfinite() for entry in logged):
        continue
    optimizer.step()
dist.barrier()
dist.destroy_process_group()
