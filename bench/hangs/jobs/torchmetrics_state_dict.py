"""Train a DDP classifier that tracks its own accuracy, saving its weights every epoch."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from torchmetrics import Accuracy


def init() -> torch.device:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
        return device
    dist.init_process_group("gloo")
    return torch.device("cpu")


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(10, 3)
        self.accuracy = Accuracy()

    def forward(self, features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        logits = self.linear(features)
        self.accuracy.update(logits.detach().softmax(1), labels)
        return nn.functional.cross_entropy(logits, labels)


def main() -> None:
    device = init()
    torch.manual_seed(0)
    dataset = TensorDataset(torch.randn(32, 10), torch.randint(3, (32,)))
    loader = DataLoader(dataset, batch_size=4, sampler=DistributedSampler(dataset))
    model = DistributedDataParallel(Classifier().to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(2):
        loader.sampler.set_epoch(epoch)
        for features, labels in loader:
            optimizer.zero_grad()
            model(features.to(device), labels.to(device)).backward()
            optimizer.step()
        print(epoch, model.module.accuracy.compute())
        model.module.accuracy.reset()
        if dist.get_rank() == 0:
            torch.save(model.module.state_dict(), "weights.pt")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
