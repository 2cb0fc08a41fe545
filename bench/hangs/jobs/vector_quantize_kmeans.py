"""Train a quantised autoencoder with DDP, starting its shared codebook from k-means."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler
from vector_quantize_pytorch import VectorQuantize


def init() -> torch.device:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
        return device
    dist.init_process_group("gloo")
    return torch.device("cpu")


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Linear(10, 4)
        self.quantizer = VectorQuantize(dim=4, codebook_size=8, kmeans_init=True, sync_codebook=True)
        self.decoder = nn.Linear(4, 10)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        codes, _, commitment = self.quantizer(self.encoder(frames))
        return nn.functional.mse_loss(self.decoder(codes), frames) + commitment.sum()


def main() -> None:
    device = init()
    torch.manual_seed(0)
    clips = torch.randn(32, 6, 10)
    model = DistributedDataParallel(Autoencoder().to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for frames in DataLoader(clips, batch_size=4, sampler=DistributedSampler(clips)):
        optimizer.zero_grad()
        model(frames.to(device)).backward()
        optimizer.step()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
