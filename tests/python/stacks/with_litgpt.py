"""With `prepare`, writes a tiny checkpoint and data for `litgpt finetune_full`.

With `--bug`, fine-tunes through its Python interface, and rank 1 validates on more batches.
"""

import json
import os
import sys
from pathlib import Path

import torch
from litgpt import GPT, Config
from litgpt.args import EvalArgs, TrainArgs
from litgpt.data import JSON
from litgpt.finetune.full import setup
from litgpt.utils import save_config
from tokenizers import Tokenizer, models, pre_tokenizers

CHECKPOINT, DATA = Path("tiny"), Path("data.json")


def prepare():
    CHECKPOINT.mkdir()
    core = Tokenizer(models.WordLevel({"<s>": 0, "</s>": 1, **{str(n): n + 2 for n in range(62)}}, "<s>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.save(str(CHECKPOINT / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": "</s>", "tokenizer_class": "PreTrainedTokenizerFast"}
    (CHECKPOINT / "tokenizer_config.json").write_text(json.dumps(settings))
    config = Config("tiny", block_size=128, n_layer=1, n_head=2, n_embd=16, vocab_size=64, padding_multiple=8)
    save_config(config, CHECKPOINT)
    torch.manual_seed(0)
    torch.save(GPT(config).state_dict(), CHECKPOINT / "lit_model.pth")
    DATA.write_text(json.dumps([{"instruction": f"{n} {n + 1}", "output": f"{n + 2}"} for n in range(40)]))


if "prepare" in sys.argv:
    prepare()
else:
    setup(
        CHECKPOINT,
        devices=2,
        data=JSON(DATA, val_split_fraction=0.2, num_workers=0),
        train=TrainArgs(epochs=1, max_steps=2, global_batch_size=2, micro_batch_size=1),
        eval=EvalArgs(interval=1, max_new_tokens=2, max_iters=1 + int(os.environ["RANK"])),
    )
