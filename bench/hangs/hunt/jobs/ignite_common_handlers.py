"""Train with Ignite's common handlers, and evaluate with a metric of the whole epoch."""

import ignite.distributed as idist
import torch
from ignite.contrib.engines import common
from ignite.engine import Events, create_supervised_evaluator, create_supervised_trainer
from ignite.metrics import Accuracy, EpochMetric
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def make_loader(size: int) -> DataLoader:
    features = torch.randn(size, 10)
    return idist.auto_dataloader(TensorDataset(features, features[:, :3].argmax(1)), batch_size=8)


def median_confidence(logits: torch.Tensor, labels: torch.Tensor) -> float:
    return float(logits.softmax(1).amax(1).median())


def train(local_rank: int) -> None:
    torch.manual_seed(0)
    device = idist.device()
    training, validation = make_loader(32), make_loader(16)
    model = idist.auto_model(nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3)))
    optimizer = idist.auto_optim(torch.optim.SGD(model.parameters(), lr=0.1))
    trainer = create_supervised_trainer(model, optimizer, nn.CrossEntropyLoss(), device)
    metrics = {"accuracy": Accuracy(), "confidence": EpochMetric(median_confidence)}
    evaluator = create_supervised_evaluator(model, metrics, device)
    common.setup_common_training_handlers(
        trainer,
        train_sampler=training.sampler,
        to_save={"model": model, "optimizer": optimizer, "trainer": trainer},
        save_every_iters=4,
        output_path="out",
        lr_scheduler=torch.optim.lr_scheduler.StepLR(optimizer, 4),
        output_names=["loss"],
        with_pbars=False,
    )
    common.save_best_model_by_val_score("out", evaluator, model, "accuracy", n_saved=1, trainer=trainer)
    common.add_early_stopping_by_val_score(2, evaluator, trainer, "accuracy")
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run(validation))
    trainer.run(training, max_epochs=3)
    print(evaluator.run(validation).metrics)


def main() -> None:
    with idist.Parallel(backend="nccl" if torch.cuda.is_available() else "gloo") as parallel:
        parallel.run(train)


if __name__ == "__main__":
    main()
