"""Evaluate a classifier with a DeepSpeed mixture-of-experts layer whose experts are spread over the ranks."""

import deepspeed
import torch
import torch.distributed as dist
from deepspeed.moe.layer import MoE
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

# Only CPU inference uses this extension; do not compile it at start-up.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.moe = MoE(16, nn.Linear(16, 16), num_experts=4, ep_size=dist.get_world_size(), min_capacity=1)
        self.head = nn.Linear(16, 3)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden, _, _ = self.moe(tokens)
        return self.head(hidden.mean(1))


def main(size: int = 44) -> None:
    deepspeed.init_distributed("nccl" if torch.cuda.is_available() else "gloo")
    torch.manual_seed(0)
    engine, *_ = deepspeed.initialize(model=Classifier(), config={"train_micro_batch_size_per_gpu": 8})
    engine.eval()
    dataset = TensorDataset(torch.randn(size, 6, 16), torch.randint(3, (size,)))
    share = range(dist.get_rank(), len(dataset), dist.get_world_size())
    correct = torch.zeros((), device=engine.device)
    with torch.no_grad():
        for tokens, labels in DataLoader(dataset, batch_size=8, sampler=share):
            correct += (engine(tokens.to(engine.device)).argmax(1) == labels.to(engine.device)).sum()
    dist.all_reduce(correct)
    print(correct.item() / len(dataset))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
