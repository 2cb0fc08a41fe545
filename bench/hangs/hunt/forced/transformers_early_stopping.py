"""Rank 1 runs out of memory in its second forward pass."""

import itertools
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import transformers_early_stopping as job

make_model, passes = job.make_model, itertools.count(1)


def run_out_of_memory(*_: object) -> None:
    if next(passes) == 2:
        raise job.torch.OutOfMemoryError("CUDA out of memory.")


def make_hungry_model(vocab_size: int) -> job.LlamaForCausalLM:
    model = make_model(vocab_size)
    model.lm_head.register_forward_hook(run_out_of_memory)
    return model


if os.environ["RANK"] == "1":
    job.make_model = make_hungry_model
job.main()
