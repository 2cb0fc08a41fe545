"""A multimodal model skips its separately sharded vision tower for a batch that has no image."""

import torch
import torch.distributed as dist
from setup_job import join_job
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler


class Captioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.vision, self.head = nn.Embedding(16, 8), nn.Linear(5, 8), nn.Linear(8, 16)

    def forward(self, tokens, pixels, has_image):
        hidden = self.words(tokens).mean(1)
        if has_image.any():
            hidden = hidden + self.vision(pixels) * has_image[:, None]
        return self.head(hidden)


rank, device = join_job()
samples = [
    {"tokens": torch.randint(16, (3,)), "pixels": torch.randn(5), "has_image": index % 5 < 3}
    for index in range(96)
]
loader = DataLoader(samples, batch_size=12, sampler=DistributedSampler(samples))
model = Captioner().to(device)
fully_shard(model.vision)
fully_shard(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in loader:
    batch = {name: value.to(device) for name, value in batch.items()}
    nn.functional.cross_entropy(model(**batch), batch["tokens"][:, 0]).backward()
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
