"""Train with Accelerate: numbered checkpoints with a limit, resuming, a stop trigger and gathered metrics."""

from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import ProjectConfiguration, set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CHECKPOINTS = Path("out/checkpoints")


def make_loader(size: int, shuffle: bool = False) -> DataLoader:
    features = torch.randn(size, 10)
    return DataLoader(TensorDataset(features, features[:, :3].argmax(1)), batch_size=4, shuffle=shuffle)


@torch.no_grad()
def accuracy(accelerator: Accelerator, model: nn.Module, loader: DataLoader) -> float:
    hits = [
        accelerator.gather_for_metrics(model(features).argmax(1) == labels) for features, labels in loader
    ]
    return float(torch.cat(hits).float().mean())


def main() -> None:
    project = ProjectConfiguration("out", automatic_checkpoint_naming=True, total_limit=2)
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available(), gradient_accumulation_steps=2, project_config=project
    )
    set_seed(0)
    model = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))
    model, optimizer, training, validation = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), lr=0.1), make_loader(32, shuffle=True), make_loader(14)
    )
    if saved := [int(folder.name.split("_")[1]) for folder in CHECKPOINTS.glob("checkpoint_*")]:
        accelerator.load_state()
        project.iteration = max(saved) + 1
    for _ in range(project.iteration, 3):
        for features, labels in training:
            with accelerator.accumulate(model):
                loss = nn.functional.cross_entropy(model(features), labels)
                accelerator.backward(loss)
                optimizer.step()
                optimizer.zero_grad()
            if loss < 0.05:
                accelerator.set_trigger()
        accelerator.print(accuracy(accelerator, model, validation))
        accelerator.save_state()
        if accelerator.check_trigger():
            break
    accelerator.wait_for_everyone()
    accelerator.save_model(model, "final")
    accelerator.end_training()


if __name__ == "__main__":
    main()
