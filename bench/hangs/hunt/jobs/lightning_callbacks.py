"""Train with Lightning's callbacks, resuming from the last checkpoint, and test the best one."""

import os

import lightning as L
import torch
from lightning.pytorch.callbacks import EarlyStopping, EMAWeightAveraging, ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAccuracy


class Classifier(L.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(10, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Linear(16, 3))
        self.accuracy = MulticlassAccuracy(3)

    def training_step(self, batch: list[torch.Tensor], batch_idx: int) -> torch.Tensor:
        features, labels = batch
        loss = nn.functional.cross_entropy(self.net(features), labels)
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: list[torch.Tensor], batch_idx: int) -> None:
        features, labels = batch
        logits = self.net(features)
        self.accuracy.update(logits, labels)
        self.log("val_loss", nn.functional.cross_entropy(logits, labels), sync_dist=True)
        self.log("val_accuracy", self.accuracy)

    def test_step(self, batch: list[torch.Tensor], batch_idx: int) -> None:
        features, labels = batch
        self.log("test_loss", nn.functional.cross_entropy(self.net(features), labels), sync_dist=True)

    def configure_optimizers(self) -> dict[str, object]:
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": "val_loss"}}


def make_loader(size: int, training: bool = False) -> DataLoader:
    features = torch.randn(size, 10)
    data = TensorDataset(features, features[:, :3].argmax(1))
    return DataLoader(data, batch_size=4, shuffle=training, drop_last=training)


def main() -> None:
    L.seed_everything(0)
    trainer = L.Trainer(
        devices=int(os.environ["LOCAL_WORLD_SIZE"]),
        strategy="ddp",
        max_epochs=3,
        accumulate_grad_batches=2,
        gradient_clip_val=1.0,
        log_every_n_steps=1,
        callbacks=[
            ModelCheckpoint("out", "{epoch}-{val_loss:.2f}", "val_loss", save_top_k=2, save_last=True),
            EarlyStopping("val_loss", patience=1),
            EMAWeightAveraging(decay=0.5),
        ],
    )
    model = Classifier()
    trainer.fit(model, make_loader(32, training=True), make_loader(16), ckpt_path="last")
    trainer.test(model, make_loader(16), ckpt_path="best")


if __name__ == "__main__":
    main()
