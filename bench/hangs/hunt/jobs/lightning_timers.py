"""Train with Lightning for a limited time, validating and saving at intervals of time."""

import os
from datetime import timedelta

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(L.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))

    def training_step(self, batch: list[torch.Tensor], batch_idx: int) -> torch.Tensor:
        features, labels = batch
        return nn.functional.cross_entropy(self.net(features), labels)

    def validation_step(self, batch: list[torch.Tensor], batch_idx: int) -> None:
        features, labels = batch
        self.log("val_loss", nn.functional.cross_entropy(self.net(features), labels), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def make_loader(size: int, shuffle: bool = False) -> DataLoader:
    features = torch.randn(size, 10)
    return DataLoader(TensorDataset(features, features[:, :3].argmax(1)), batch_size=4, shuffle=shuffle)


def main(validate_every: timedelta = timedelta(minutes=30)) -> None:
    L.seed_everything(0)
    trainer = L.Trainer(
        devices=int(os.environ["LOCAL_WORLD_SIZE"]),
        strategy="ddp",
        logger=False,
        max_epochs=2,
        max_time=timedelta(hours=12),
        val_check_interval=validate_every,
        enable_progress_bar=False,
        callbacks=[ModelCheckpoint("out", train_time_interval=timedelta(hours=1))],
    )
    trainer.fit(Classifier(), make_loader(32, shuffle=True), make_loader(16))


if __name__ == "__main__":
    main()
