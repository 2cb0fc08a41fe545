"""with_lightning.py [PRECISION]: fits, validates, saves and reloads a classifier."""

import sys

import lightning
import torch
import torchmetrics
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 3))
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=3)

    def training_step(self, batch):
        assert batch[0].is_cuda == torch.cuda.is_available()
        loss = nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        self.print(f"lightning loss {self.all_gather(loss).mean():.9f}")
        return loss

    def validation_step(self, batch):
        logits = self.layers(batch[0])
        self.accuracy(logits, batch[1])
        self.log("accuracy", self.accuracy)
        self.log("val_loss", nn.functional.cross_entropy(logits, batch[1]), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.05)


if __name__ == "__main__":
    lightning.seed_everything(0)
    features = torch.randn(48, 6)
    dataset = TensorDataset(features, features[:, :3].argmax(1))
    trainer = lightning.Trainer(
        accelerator="gpu" if torch.cuda.is_available() else "cpu",
        devices=2,
        strategy="ddp",
        precision=sys.argv[1] if sys.argv[1:] else 32,
        max_epochs=2,
        gradient_clip_val=1.0,
        callbacks=[ModelCheckpoint(monitor="val_loss"), EarlyStopping("val_loss")],
        enable_progress_bar=False,
    )
    loader = DataLoader(dataset, 8, shuffle=True, pin_memory=torch.cuda.is_available())
    trainer.fit(Classifier(), loader, DataLoader(dataset, 8))
    (scores,) = trainer.validate(dataloaders=DataLoader(dataset, 8), ckpt_path="best", verbose=False)
    trainer.print(f"lightning loss {scores['val_loss']:.9f}\nlightning loss {1 - scores['accuracy']:.9f}")
