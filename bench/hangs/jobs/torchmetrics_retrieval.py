"""Score a ranker by mean average precision, each rank evaluating its share of the queries."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.retrieval import RetrievalMAP


def init() -> torch.device:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
        return device
    dist.init_process_group("gloo")
    return torch.device("cpu")


def main(queries: int = 16) -> None:
    device = init()
    torch.manual_seed(0)
    model = nn.Linear(10, 1).to(device)
    dataset = TensorDataset(torch.arange(queries), torch.randn(queries, 5, 10), torch.rand(queries, 5) < 0.4)
    share = range(dist.get_rank(), len(dataset), dist.get_world_size())
    metric = RetrievalMAP().to(device)
    with torch.no_grad():
        for query, documents, relevant in DataLoader(dataset, batch_size=4, sampler=share):
            scores = model(documents.to(device)).squeeze(2)
            metric.update(scores, relevant.to(device), indexes=query[:, None].expand_as(scores).to(device))
    print(metric.compute())
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
