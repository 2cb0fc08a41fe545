"""DeepSpeed with its own optimizers, under ZeRO or as a pipeline.

With --bug, a rank skips a bad batch alone.
"""

import argparse

import deepspeed
import torch
import torch.distributed as dist
from deepspeed.pipe import PipelineModule
from torch import nn
from torch.utils.data import TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--stage", type=int, default=0)
parser.add_argument("--optimizer", default="AdamW")
parser.add_argument("--precision", default="bf16")
parser.add_argument("--torch-adam", action="store_true")
parser.add_argument("--offload", action="store_true")
parser.add_argument("--pipeline", action="store_true")
parser.add_argument("--bug", action="store_true")
parser.add_argument("--local_rank", type=int)
args = parser.parse_args()

deepspeed.init_distributed()
torch.manual_seed(0)
layers = [nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 16), nn.Linear(16, 1)]
model = PipelineModule(layers, 2, loss_fn=nn.MSELoss()) if args.pipeline else nn.Sequential(*layers)
zero = {"stage": args.stage, "reduce_bucket_size": 200, "allgather_bucket_size": 200}
if args.stage == 3:
    zero.update(stage3_param_persistence_threshold=0, stage3_prefetch_bucket_size=200)
if args.offload:
    zero.update(offload_optimizer={"device": "cpu", "pin_memory": True})
config = {
    "train_micro_batch_size_per_gpu": 4,
    "gradient_accumulation_steps": 2,
    "gradient_clipping": 1.0,
    "optimizer": {"type": args.optimizer, "params": {"lr": 0.01, "weight_decay": 0.1}},
    "zero_optimization": zero,
    args.precision: {"enabled": True, **({"initial_scale_power": 8} if args.precision == "fp16" else {})},
}
if args.torch_adam:
    config["optimizer"]["params"]["torch_adam"] = True
inputs = torch.randn(32, 8)
dtype = torch.bfloat16 if args.precision == "bf16" else torch.float16
data = TensorDataset(inputs.to(dtype), inputs.sum(1, keepdim=True).to(dtype))
engine, *_ = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)
loader = engine.deepspeed_io(data, num_local_io_workers=0)


def train_epoch():
    if args.pipeline:
        batches = iter(torch.utils.data.DataLoader(data, 4))
        return sum(engine.train_batch(batches) for _ in range(2))
    total = torch.zeros((), device=engine.device)
    for features, targets in loader:
        loss = nn.functional.mse_loss(engine(features.to(engine.device)), targets.to(engine.device))
        if args.bug and not loss.isfinite():
            continue
        engine.backward(loss)
        engine.step()
        total += loss.detach()
    dist.all_reduce(total)
    return total


for _ in range(2):
    loss = train_epoch()
    if dist.get_rank() == 0:
        print("deepspeed loss", loss.item())
engine.save_checkpoint("out")
engine.load_checkpoint("out")
dist.destroy_process_group()
