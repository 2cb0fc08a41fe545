"""Stream filtered shards with datasets, each rank reading its own through Accelerate."""

import json
import random
from pathlib import Path

import torch
from accelerate import Accelerator, DataLoaderConfiguration
from accelerate.utils import set_seed
from datasets import load_dataset
from torch import nn
from torch.utils.data import DataLoader


def write_shards(sizes: tuple[int, ...]) -> None:
    Path("shards").mkdir(exist_ok=True)
    source = random.Random(0)
    for number, size in enumerate(sizes):
        rows = [{"features": [source.gauss(0, 1) for _ in range(10)], "label": n % 3} for n in range(size)]
        Path(f"shards/{number}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def main(shard_sizes: tuple[int, ...] = (8, 8, 8, 8)) -> None:
    loading = DataLoaderConfiguration(dispatch_batches=False, even_batches=True)
    accelerator = Accelerator(cpu=not torch.cuda.is_available(), dataloader_config=loading)
    set_seed(0)
    if accelerator.is_main_process:
        write_shards(shard_sizes)
    accelerator.wait_for_everyone()
    stream = load_dataset(
        "json", data_files="shards/*.jsonl", split="train", streaming=True, cache_dir="cache"
    )
    stream = stream.filter(lambda row: row["label"] >= 0).with_format("torch")
    model = nn.Linear(10, 3)
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), lr=0.1), DataLoader(stream, batch_size=4)
    )
    for _ in range(2):
        for batch in loader:
            accelerator.backward(nn.functional.cross_entropy(model(batch["features"]), batch["label"]))
            optimizer.step()
            optimizer.zero_grad()
        accelerator.wait_for_everyone()
        accelerator.save_state("out")
    accelerator.end_training()


if __name__ == "__main__":
    main()
