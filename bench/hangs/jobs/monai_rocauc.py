"""Compute a classifier's ROC AUC with MONAI, each rank evaluating its share of the test set."""

import os

import torch
import torch.distributed as dist
from ignite.engine import create_supervised_evaluator
from monai.handlers import ROCAUC
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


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
    model = nn.Sequential(nn.Linear(10, 1), nn.Sigmoid()).to(device)
    dataset = TensorDataset(torch.randn(size, 10), torch.randint(2, (size, 1)))
    share = range(dist.get_rank(), len(dataset), dist.get_world_size())
    evaluator = create_supervised_evaluator(model, {"auc": ROCAUC(device=device)}, device=device)
    print(evaluator.run(DataLoader(dataset, batch_size=8, sampler=share)).metrics)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
