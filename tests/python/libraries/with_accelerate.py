"""with_accelerate.py [PRECISION]: trains with accumulation, and resumes from a saved state."""

import sys

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available(),
        mixed_precision=sys.argv[1] if sys.argv[1:] else "no",
        gradient_accumulation_steps=2,
    )
    assert accelerator.num_processes == 2
    set_seed(0)
    features = torch.randn(44, 6)
    loader = DataLoader(TensorDataset(features, features.sum(1, keepdim=True)), 4, shuffle=True)
    model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 1))
    model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), 0.05), loader)
    for _ in range(2):
        for inputs, targets in loader:
            with accelerator.accumulate(model):
                loss = nn.functional.mse_loss(model(inputs), targets)
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
            accelerator.print(f"accelerate loss {accelerator.gather(loss.detach()).mean():.9f}")
        accelerator.save_state("state")
        accelerator.wait_for_everyone()
        accelerator.load_state("state", map_location="on_device" if torch.cuda.is_available() else "cpu")
    accelerator.end_training()
