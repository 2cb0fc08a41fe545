"""Streams documents, deals them out among the ranks, and packs them into rows of one length."""

import random

import datasets
import torch
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader, IterableDataset

END_OF_DOCUMENT = 2
MADE_UP_SHARDS = 64


def made_up_documents(shards, count):
    for shard in shards:
        generator = random.Random(shard)
        for _ in range(count):
            yield {"input_ids": list(generator.randbytes(generator.randint(200, 3000)))}


def documents(cfg, split):
    files = cfg[f"{split}_files"]
    if files:
        return datasets.load_dataset("json", data_files=files, split="train", streaming=True)
    shards = [f"{split}-{number}" for number in range(MADE_UP_SHARDS)]
    count = cfg.made_up_documents // MADE_UP_SHARDS
    return datasets.IterableDataset.from_generator(
        made_up_documents, gen_kwargs={"shards": shards, "count": count}
    )


class PackedRows(IterableDataset):
    def __init__(self, stream, length):
        self.stream, self.length = stream, length

    def __iter__(self):
        tokens = []
        for document in self.stream:
            tokens += [*document["input_ids"], END_OF_DOCUMENT]
            while len(tokens) >= self.length:
                yield torch.tensor(tokens[: self.length])
                tokens = tokens[self.length :]


def make_loader(cfg, split, rank, world_size):
    stream = split_dataset_by_node(documents(cfg, split), rank, world_size)
    return DataLoader(PackedRows(stream, cfg.length), cfg.batch_size, drop_last=True, pin_memory=True)
