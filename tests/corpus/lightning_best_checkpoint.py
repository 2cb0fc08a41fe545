"""A Lightning callback saves the best checkpoint by a metric that was logged without sync_dist."""

import lightning as L
from lightning_job import Regressor, loader, trainer


class Validated(Regressor):
    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch))


class KeepBest(L.Callback):
    best = float("inf")

    def on_validation_end(self, trainer, module):
        if trainer.callback_metrics["val_loss"] < self.best:
            self.best = trainer.callback_metrics["val_loss"]
            trainer.save_checkpoint("best.ckpt")


job = trainer(max_epochs=3, num_sanity_val_steps=0, callbacks=[KeepBest()])
job.fit(Validated(), loader(48), loader(32))
