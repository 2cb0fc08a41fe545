"""PPO stops its update epochs when the policy has moved too far on the rank's own rollout."""

import torch
import torch.distributed as dist
from setup_job import join_job
from torch import nn
from torch.distributions import Categorical
from torch.nn.parallel import DistributedDataParallel

rank, device = join_job()
policy = DistributedDataParallel(nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2)).to(device))
optimizer = torch.optim.SGD(policy.parameters(), lr=0.02)
torch.manual_seed(rank + 1)


@torch.no_grad()
def roll_out(length=8):
    state, steps = torch.randn(4, 3, device=device), []
    for _ in range(length):
        choice = Categorical(logits=policy.module(state))
        action = choice.sample()
        steps.append((state, action, choice.log_prob(action), (2.0 * action - 1) * state[:, 0]))
        state = 0.8 * state + 0.5 * torch.randn_like(state)
    return map(torch.cat, zip(*steps, strict=True))


for _ in range(2):
    states, actions, old_log_probs, rewards = roll_out()
    for _ in range(3):
        log_ratio = Categorical(logits=policy(states)).log_prob(actions) - old_log_probs
        ratio = log_ratio.exp()
        optimizer.zero_grad()
        (-torch.min(ratio * rewards, ratio.clamp(0.8, 1.2) * rewards).mean()).backward()
        optimizer.step()
        moved = (ratio - 1 - log_ratio).mean().item() > 0.02
        if moved:
            break
    dist.barrier()
dist.destroy_process_group()
