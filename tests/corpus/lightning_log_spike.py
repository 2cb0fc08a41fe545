"""A training step logs, with sync_dist, only when the rank's own loss jumps."""

from lightning_job import Regressor, loader, trainer


class Watched(Regressor):
    average = None

    def training_step(self, batch):
        loss = self.loss(batch)
        if self.average is not None and loss > 8 * self.average:
            self.log("spike", loss, sync_dist=True)
        self.average = loss.item() if self.average is None else 0.9 * self.average + 0.1 * loss.item()
        return loss


trainer(max_epochs=1).fit(Watched(), loader(96))
