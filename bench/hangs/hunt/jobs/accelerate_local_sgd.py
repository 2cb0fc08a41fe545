"""Train with Accelerate's local SGD and gradient accumulation, and evaluate after each epoch."""

import torch
from accelerate import Accelerator
from accelerate.local_sgd import LocalSGD
from accelerate.utils import set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def make_loader(size: int, shuffle: bool = False) -> DataLoader:
    features = torch.randn(size, 10)
    return DataLoader(TensorDataset(features, features[:, :3].argmax(1)), batch_size=4, shuffle=shuffle)


def main() -> None:
    accelerator = Accelerator(cpu=not torch.cuda.is_available(), gradient_accumulation_steps=2)
    set_seed(0)
    model = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))
    model, optimizer, training, validation = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), lr=0.1), make_loader(48, shuffle=True), make_loader(14)
    )
    for _ in range(2):
        with LocalSGD(accelerator, model, local_sgd_steps=4) as local_sgd:
            for features, labels in training:
                with accelerator.accumulate(model):
                    accelerator.backward(nn.functional.cross_entropy(model(features), labels))
                    optimizer.step()
                    optimizer.zero_grad()
                    local_sgd.step()
        with torch.no_grad():
            hits = [accelerator.gather_for_metrics(model(x).argmax(1) == y) for x, y in validation]
        accelerator.print(torch.cat(hits).float().mean())
    accelerator.end_training()


if __name__ == "__main__":
    main()
