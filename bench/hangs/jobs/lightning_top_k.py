"""Train with Lightning DDP and keep the checkpoint with the lowest validation loss."""

import os

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))

    def training_step(self, batch: list[torch.Tensor], batch_idx: int) -> torch.Tensor:
        features, labels = batch
        return nn.functional.cross_entropy(self.net(features), labels)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def validation_step(self, batch: list[torch.Tensor], batch_idx: int) -> None:
        features, labels = batch
        self.log("valid_loss", nn.functional.cross_entropy(self.net(features), labels))


def make_loader(size: int) -> DataLoader:
    features = torch.randn(size, 10)
    return DataLoader(TensorDataset(features, features[:, :3].argmax(1)), batch_size=4)


def main(epochs: int = 4, valid_size: int = 32) -> None:
    pl.seed_everything(0)
    ranks = int(os.environ["LOCAL_WORLD_SIZE"])
    if torch.cuda.is_available():
        devices = {"accelerator": "ddp", "gpus": ranks}
    else:
        devices = {"accelerator": "ddp_cpu", "num_processes": ranks}
    best = ModelCheckpoint(dirpath="checkpoints", monitor="valid_loss", mode="min")
    trainer = pl.Trainer(
        **devices, max_epochs=epochs, logger=False, progress_bar_refresh_rate=0, callbacks=[best]
    )
    trainer.fit(Classifier(), make_loader(64), make_loader(valid_size))


if __name__ == "__main__":
    main()
