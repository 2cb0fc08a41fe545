"""Train with Accelerate and log each rank's loss in rank order."""

import logging

import torch
from accelerate import Accelerator
from accelerate.logging import get_logger
from accelerate.utils import set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

logger = get_logger(__name__)


def main() -> None:
    logging.basicConfig(level=logging.INFO)
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    set_seed(0)
    model = nn.Linear(10, 1)
    loader = DataLoader(TensorDataset(torch.randn(32, 10), torch.randn(32, 1)), batch_size=4)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1), loader)
    for epoch in range(2):
        for features, targets in loader:
            loss = nn.functional.mse_loss(model(features), targets)
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        logger.info(f"epoch {epoch}: loss {loss.item():.3f}", in_order=True)
    accelerator.end_training()


if __name__ == "__main__":
    main()
