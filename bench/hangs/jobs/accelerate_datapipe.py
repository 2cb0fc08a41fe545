"""Train with Accelerate on a shuffled data pipe."""

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import nn
from torch.utils.data import DataLoader
from torch.utils.data.datapipes.iter import IterableWrapper


def main() -> None:
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    set_seed(0)
    examples = [{"features": torch.randn(10), "target": torch.randn(1)} for _ in range(32)]
    loader = DataLoader(IterableWrapper(examples).shuffle(), batch_size=4)
    model = nn.Linear(10, 1)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1), loader)
    for _ in range(2):
        for batch in loader:
            accelerator.backward(nn.functional.mse_loss(model(batch["features"]), batch["target"]))
            optimizer.step()
            optimizer.zero_grad()
    accelerator.wait_for_everyone()


if __name__ == "__main__":
    main()
