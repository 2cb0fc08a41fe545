"""Train a DDP model with an Ignite engine and keep checkpoints from rank 0."""

import os

import torch
import torch.distributed as dist
from ignite.engine import Events, create_supervised_trainer
from ignite.handlers import Checkpoint, DiskSaver
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def init() -> torch.device:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
        return device
    dist.init_process_group("gloo")
    return torch.device("cpu")


def main() -> None:
    device = init()
    torch.manual_seed(0)
    dataset = TensorDataset(torch.randn(32, 10), torch.randint(3, (32,)))
    loader = DataLoader(dataset, batch_size=4, sampler=DistributedSampler(dataset))
    model = DistributedDataParallel(nn.Linear(10, 3).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    trainer = create_supervised_trainer(model, optimizer, nn.CrossEntropyLoss(), device=device)
    if dist.get_rank() == 0:
        checkpoint = Checkpoint({"model": model}, DiskSaver("checkpoints", require_empty=False), n_saved=2)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, checkpoint)
    trainer.run(loader, max_epochs=2)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
