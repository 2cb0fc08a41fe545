"""A data set gives None for a clip that cannot be read, and the loop skips a batch that is then empty."""

import torch
import torch.distributed as dist
from setup_job import join_job
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset, DistributedSampler, default_collate


class Clips(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        try:
            with open(__file__, "rb") as clip:
                clip.seek(4 * index)
                return torch.tensor(list(clip.read(4))) / 255
        except OSError:
            return None


def collate(clips):
    readable = [clip for clip in clips if clip is not None]
    return default_collate(readable) if readable else None


rank, device = join_job()
model = DistributedDataParallel(torch.nn.Linear(4, 1).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for clips in DataLoader(Clips(), sampler=DistributedSampler(Clips()), collate_fn=collate):
    if clips is None:
        continue
    model(clips.to(device)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
dist.barrier()
dist.destroy_process_group()
