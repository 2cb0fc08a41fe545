"""Train with ZeRO stage 2, saving to each node's own disk and resuming from there."""

import deepspeed
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

# Only CPU inference uses this extension; do not compile it at start-up.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def main(folder: str = "scratch", epochs: int = 3) -> None:
    deepspeed.init_distributed("nccl" if torch.cuda.is_available() else "gloo")
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))
    config = {
        "train_micro_batch_size_per_gpu": 4,
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000},
        "checkpoint": {"use_node_local_storage": True},
    }
    engine, *_ = deepspeed.initialize(
        model=model, optimizer=torch.optim.AdamW(model.parameters()), config=config
    )
    samples = torch.randn(24, 10)
    data = TensorDataset(samples, samples[:, :3].argmax(1))
    sampler = DistributedSampler(data)
    _, progress = engine.load_checkpoint(folder)
    for epoch in range(progress["epoch"] if progress else 0, epochs):
        sampler.set_epoch(epoch)
        for features, labels in DataLoader(data, batch_size=4, sampler=sampler):
            logits = engine(features.to(engine.device))
            engine.backward(nn.functional.cross_entropy(logits, labels.to(engine.device)))
            engine.step()
        engine.save_checkpoint(folder, client_state={"epoch": epoch + 1})
    torch.distributed.barrier()


if __name__ == "__main__":
    main()
