"""Compute a classifier's ROC curve, each rank evaluating its share of the test set."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import ROC


def init() -> torch.device:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
        return device
    dist.init_process_group("gloo")
    return torch.device("cpu")


def main(size: int = 60) -> None:
    device = init()
    torch.manual_seed(0)
    model = nn.Linear(10, 1).to(device)
    dataset = TensorDataset(torch.randn(size, 10), torch.randint(2, (size,)))
    share = range(dist.get_rank(), len(dataset), dist.get_world_size())
    metric = ROC(pos_label=1, compute_on_step=False).to(device)
    with torch.no_grad():
        for features, labels in DataLoader(dataset, batch_size=8, sampler=share):
            metric.update(model(features.to(device)).squeeze(1).sigmoid(), labels.to(device))
    false_positives, true_positives, _ = metric.compute()
    print(torch.trapezoid(true_positives, false_positives))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
