"""Train with Lightning DDP and save a checkpoint if training fails."""

import os

import lightning as L
import torch
from lightning.pytorch.callbacks import OnExceptionCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(L.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))

    def training_step(self, batch: list[torch.Tensor], batch_idx: int) -> torch.Tensor:
        features, labels = batch
        return nn.functional.cross_entropy(self.net(features), labels)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def make_loader(size: int) -> DataLoader:
    features = torch.randn(size, 10)
    return DataLoader(TensorDataset(features, features[:, :3].argmax(1)), batch_size=4)


def main() -> None:
    L.seed_everything(0)
    trainer = L.Trainer(
        devices=int(os.environ["LOCAL_WORLD_SIZE"]),
        strategy="ddp",
        logger=False,
        max_epochs=3,
        enable_progress_bar=False,
        callbacks=[OnExceptionCheckpoint("failed")],
    )
    trainer.fit(Classifier(), make_loader(32))


if __name__ == "__main__":
    main()
