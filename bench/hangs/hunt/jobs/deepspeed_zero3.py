"""Train with ZeRO stage 3 and accumulation, validate, stop early, resume, and export the weights."""

import deepspeed
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

# Only CPU inference uses this extension; do not compile it at start-up.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def make_loader(size: int) -> DataLoader:
    features = torch.randn(size, 10)
    data = TensorDataset(features, features[:, :3].argmax(1))
    return DataLoader(data, batch_size=4, sampler=DistributedSampler(data))


def loss_of(engine: deepspeed.DeepSpeedEngine, batch: list[torch.Tensor]) -> torch.Tensor:
    features, labels = (tensor.to(engine.device) for tensor in batch)
    return nn.functional.cross_entropy(engine(features.bfloat16()), labels)


def main() -> None:
    deepspeed.init_distributed("nccl" if torch.cuda.is_available() else "gloo")
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))
    config = {
        "train_micro_batch_size_per_gpu": 4,
        "gradient_accumulation_steps": 2,
        "gradient_clipping": 1.0,
        "bf16": {"enabled": True},
        "zero_optimization": {
            "stage": 3,
            "reduce_bucket_size": 1000,
            "stage3_prefetch_bucket_size": 1000,
            "stage3_param_persistence_threshold": 0,
            "stage3_gather_16bit_weights_on_model_save": True,
        },
    }
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    training, validation = make_loader(32), make_loader(8)
    progress = engine.load_checkpoint("out")[1] or {"epoch": 0, "best": float("inf")}
    best = progress["best"]
    for epoch in range(progress["epoch"], 2):
        engine.train()
        for batch in training:
            engine.backward(loss_of(engine, batch))
            engine.step()
        engine.eval()
        with torch.no_grad():
            score = torch.stack([loss_of(engine, batch) for batch in validation]).float().mean()
        dist.all_reduce(score)
        if score >= best:
            break
        best = float(score)
        engine.save_checkpoint("out", client_state={"epoch": epoch + 1, "best": best})
    engine.save_16bit_model("final")
    dist.barrier()


if __name__ == "__main__":
    main()
