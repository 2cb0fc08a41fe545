"""Train a two-stage DeepSpeed pipeline whose stages share two layers."""

import torch

if not hasattr(torch.jit, "script"):  # Older DeepSpeed releases use it on import.
    torch.jit.script = lambda function: function

import deepspeed
from deepspeed.pipe import LayerSpec, PipelineModule, TiedLayerSpec
from torch import nn
from torch.utils.data import TensorDataset

# Only CPU inference uses this extension; do not compile it at start-up.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def transposed(layer: nn.Linear, hidden: torch.Tensor) -> torch.Tensor:
    return hidden @ layer.weight


def main() -> None:
    deepspeed.init_distributed("nccl" if torch.cuda.is_available() else "gloo")
    torch.manual_seed(0)
    layers = [
        TiedLayerSpec("outer", nn.Linear, 20, 12, bias=False),
        LayerSpec(nn.Tanh),
        TiedLayerSpec("inner", nn.Linear, 12, 4, bias=False),
        TiedLayerSpec("inner", nn.Linear, 12, 4, bias=False, forward_fn=transposed),
        LayerSpec(nn.Tanh),
        TiedLayerSpec("outer", nn.Linear, 20, 12, bias=False, forward_fn=transposed),
    ]
    model = PipelineModule(layers, num_stages=2, loss_fn=nn.MSELoss(), partition_method="uniform")
    samples = torch.randn(32, 20)
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
        training_data=TensorDataset(samples, samples),
        config={"train_micro_batch_size_per_gpu": 4, "gradient_accumulation_steps": 2},
    )
    for _ in range(3):
        engine.train_batch()
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
