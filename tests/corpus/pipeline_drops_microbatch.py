"""A pipeline's last stage drops a micro-batch whose loss is not finite, and sends no gradient for it."""

import torch
import torch.distributed as dist
from setup_job import join_job
from torch import nn

rank, device = join_job()
stage = nn.Linear(4, 4).to(device)
optimizer = torch.optim.SGD(stage.parameters(), lr=0.1)
for _ in range(3):
    for x in torch.randn(2, 5, 4, device=device):
        if rank == 0:
            hidden, gradient = stage(x), torch.empty_like(x)
            dist.send(hidden.detach(), 1)
            dist.recv(gradient, 1)
            hidden.backward(gradient)
            continue
        hidden = torch.empty_like(x)
        dist.recv(hidden, 0)
        loss = (stage(hidden.requires_grad_()) - x).abs().mean()
        if loss.isfinite():
            loss.backward()
            dist.send(hidden.grad, 0)
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
