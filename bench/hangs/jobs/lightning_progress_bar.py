"""Train with Lightning DDP, showing the epoch's loss in the progress bar and logging its accuracy."""

import os

import lightning as L
import torch
from lightning.pytorch.callbacks import TQDMProgressBar
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAccuracy


class Classifier(L.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))
        self.accuracy = MulticlassAccuracy(num_classes=3)

    def training_step(self, batch: list[torch.Tensor], batch_idx: int) -> torch.Tensor:
        features, labels = batch
        logits = self.net(features)
        loss = nn.functional.cross_entropy(logits, labels)
        self.accuracy.update(logits, labels)
        self.log("loss", loss, on_step=False, on_epoch=True, prog_bar=True, sync_dist=True)
        return loss

    def on_train_epoch_end(self) -> None:
        self.log("accuracy", self.accuracy.compute())
        self.accuracy.reset()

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
        max_epochs=2,
        callbacks=[TQDMProgressBar()],
    )
    trainer.fit(Classifier(), make_loader(32))


if __name__ == "__main__":
    main()
