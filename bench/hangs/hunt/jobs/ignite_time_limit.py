"""Train with Ignite for a limited time, with early stopping, checkpoints and resuming."""

from pathlib import Path

import ignite.distributed as idist
import torch
from ignite.engine import Events, create_supervised_evaluator, create_supervised_trainer
from ignite.handlers import Checkpoint, DiskSaver, EarlyStopping, TimeLimit
from ignite.metrics import Accuracy, Loss
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def make_loader(size: int) -> DataLoader:
    features = torch.randn(size, 10)
    return idist.auto_dataloader(TensorDataset(features, features[:, :3].argmax(1)), batch_size=8)


def train(local_rank: int, limit: int) -> None:
    torch.manual_seed(0)
    device, criterion = idist.device(), nn.CrossEntropyLoss()
    training, validation = make_loader(32), make_loader(16)
    model = idist.auto_model(nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3)))
    optimizer = idist.auto_optim(torch.optim.SGD(model.parameters(), lr=0.1))
    trainer = create_supervised_trainer(model, optimizer, criterion, device)
    evaluator = create_supervised_evaluator(model, {"accuracy": Accuracy(), "loss": Loss(criterion)}, device)
    stopping = EarlyStopping(2, lambda engine: -engine.state.metrics["loss"], trainer)
    state = {"model": model, "optimizer": optimizer, "trainer": trainer}
    evaluator.add_event_handler(Events.COMPLETED, stopping)
    trainer.add_event_handler(Events.ITERATION_COMPLETED, TimeLimit(limit))
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run(validation))
    trainer.add_event_handler(
        Events.EPOCH_COMPLETED, Checkpoint(state, DiskSaver("out", require_empty=False))
    )
    if saved := sorted(Path("out").glob("checkpoint_*.pt"), key=lambda path: int(path.stem.split("_")[1])):
        Checkpoint.load_objects(state, saved[-1])
    trainer.run(training, max_epochs=3)
    print(evaluator.run(validation).metrics)


def main(limit: int = 8 * 3600) -> None:
    with idist.Parallel(backend="nccl" if torch.cuda.is_available() else "gloo") as parallel:
        parallel.run(train, limit)


if __name__ == "__main__":
    main()
