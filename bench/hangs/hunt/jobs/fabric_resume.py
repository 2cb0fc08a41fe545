"""Train with Fabric: prepare data on rank 0, accumulate, watch for spikes, stop early and resume."""

import os
from pathlib import Path

import torch
from lightning.fabric import Fabric
from lightning.fabric.utilities.spike import SpikeDetection
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

DATA, CHECKPOINT = Path("features.pt"), Path("last.ckpt")


def make_loader(features: torch.Tensor) -> DataLoader:
    return DataLoader(TensorDataset(features, features[:, :3].argmax(1)), batch_size=4)


@torch.no_grad()
def validate(fabric: Fabric, model: nn.Module, loader: DataLoader) -> float:
    losses = [nn.functional.cross_entropy(model(features), labels) for features, labels in loader]
    return float(fabric.all_reduce(torch.stack(losses).mean()))


def main() -> None:
    fabric = Fabric(devices=int(os.environ["LOCAL_WORLD_SIZE"]), strategy="ddp", callbacks=[SpikeDetection()])
    fabric.launch()
    fabric.seed_everything(0)
    with fabric.rank_zero_first():
        if not DATA.exists():
            torch.save(torch.randn(48, 10, generator=torch.Generator().manual_seed(0)), "features.tmp")
            os.replace("features.tmp", DATA)
        samples = torch.load(DATA)
    training, validation = fabric.setup_dataloaders(make_loader(samples[:32]), make_loader(samples[32:]))
    model = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))
    model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=0.1))
    state = {"model": model, "optimizer": optimizer, "epoch": 0, "best": float("inf")}
    if CHECKPOINT.exists():
        fabric.load(CHECKPOINT, state)
    for epoch in range(state["epoch"], 3):
        for index, (features, labels) in enumerate(training):
            accumulating = index % 2 == 0 and index + 1 < len(training)
            with fabric.no_backward_sync(model, enabled=accumulating):
                loss = nn.functional.cross_entropy(model(features), labels)
                fabric.backward(loss)
            if not accumulating:
                fabric.clip_gradients(model, optimizer, max_norm=1.0, error_if_nonfinite=False)
                optimizer.step()
                optimizer.zero_grad()
            fabric.call("on_train_batch_end", fabric=fabric, loss=loss, batch=features, batch_idx=index)
        score = validate(fabric, model, validation)
        if score >= state["best"]:
            break
        state.update(epoch=epoch + 1, best=score)
        fabric.save(CHECKPOINT, state)


if __name__ == "__main__":
    main()
