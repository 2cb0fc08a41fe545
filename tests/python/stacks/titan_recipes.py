"""Recipes for `-m torchtitan.train --module titan_recipes --config NAME`.

Run this file once, to write their data.
"""

import json
import os
import random
from pathlib import Path


def stock():
    """The Llama 3 debug model under FSDP2. From the third step on it runs as a CUDA graph."""
    from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel

    config = llama3_debugmodel(seq_len=16)
    config.training.steps = 4
    return config


def no_graphs():
    config = stock()
    config.training.disable_cuda_graphs = True
    return config


def bug():
    """Only rank 0 logs every step, and logging reduces the loss."""
    config = stock()
    config.metrics.log_freq = 1 if os.environ["RANK"] == "0" else 10
    return config


if __name__ == "__main__":
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer, texts = Path("tests/assets/tokenizer"), Path("tests/assets/c4_test")
    for folder in (tokenizer, texts):
        folder.mkdir(parents=True, exist_ok=True)
    core = Tokenizer(models.WordLevel({"<s>": 0, "</s>": 1, **{str(n): n + 2 for n in range(200)}}, "<s>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.add_special_tokens(["<s>", "</s>"])
    core.save(str(tokenizer / "tokenizer.json"))
    (tokenizer / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>"}))
    random.seed(0)
    rows = ({"text": " ".join(map(str, random.choices(range(200), k=30)))} for _ in range(200))
    (texts / "data.json").write_text("\n".join(map(json.dumps, rows)))
