"""Train with DDP, tracking a collection of metrics by epoch and a running confidence interval by batch."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from torchmetrics import MetricCollection
from torchmetrics.aggregation import RunningMean
from torchmetrics.classification import MulticlassAccuracy, MulticlassAUROC, MulticlassF1Score
from torchmetrics.wrappers import BootStrapper, MetricTracker


def init() -> torch.device:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
        return device
    dist.init_process_group("gloo")
    return torch.device("cpu")


def make_loader(size: int) -> DataLoader:
    features = torch.randn(size, 10)
    data = TensorDataset(features, features[:, :3].argmax(1))
    return DataLoader(data, batch_size=16, sampler=DistributedSampler(data))


def main(validation_size: int = 64) -> None:
    device = init()
    torch.manual_seed(0)
    training, validation = make_loader(96), make_loader(validation_size)
    model = DistributedDataParallel(nn.Linear(10, 3).to(device))
    torch.manual_seed(1 + dist.get_rank())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    recent_loss = RunningMean(window=2).to(device)
    tracker = MetricTracker(MetricCollection([MulticlassF1Score(3), MulticlassAUROC(3)]), [True, True])
    interval = BootStrapper(MulticlassAccuracy(3), num_bootstraps=4).to(device)
    for _ in range(2):
        for features, labels in training:
            loss = nn.functional.cross_entropy(model(features.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            recent_loss.update(loss.detach())
        tracker.increment()
        tracker.to(device)
        with torch.no_grad():
            for features, labels in validation:
                logits, labels = model(features.to(device)), labels.to(device)
                tracker.update(logits, labels)
                interval.update(logits, labels)
                print("accuracy so far", interval.compute())
        print(recent_loss.compute(), tracker.compute())
        interval.reset()
    print(tracker.best_metric())
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
