"""Rank 0 prepares data for longer than any default timeout, under Lightning's Trainer and then Fabric."""

import time
from pathlib import Path

import lightning
import torch
from torch.utils.data import DataLoader


def download(path):
    if not Path(path).exists():
        time.sleep(7200)
        torch.save(torch.randn(16, 4), path)


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def prepare_data(self):
        download("trainer.pt")

    def train_dataloader(self):
        return DataLoader(torch.load("trainer.pt"), batch_size=4)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


lightning.seed_everything(0)
quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
lightning.Trainer(strategy="ddp", devices=2, max_epochs=1, **quiet).fit(Regressor())

fabric = lightning.Fabric(strategy="ddp", devices=2)
fabric.launch()
with fabric.rank_zero_first():
    download("fabric.pt")
    data = torch.load("fabric.pt")
layer = torch.nn.Linear(4, 1)
model, optimizer = fabric.setup(layer, torch.optim.SGD(layer.parameters(), lr=0.1))
for batch in fabric.setup_dataloaders(DataLoader(data, batch_size=4)):
    fabric.backward(model(batch).square().mean())
    optimizer.step()
    optimizer.zero_grad()
