"""The Trainer job that search_cost.py times: a tiny GPT-2, evaluated and saved half way and at the end."""

import argparse

import torch
import transformers
from transformers import AutoModelForCausalLM, GPT2Config, Trainer, TrainingArguments

BATCH = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    transformers.set_seed(0)
    config = GPT2Config(vocab_size=64, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    rows = torch.randint(64, (2 * BATCH * options.steps, 12))
    samples = [{"input_ids": row, "labels": row} for row in rows]
    arguments = TrainingArguments(
        "output",
        max_steps=options.steps,
        per_device_train_batch_size=BATCH,
        dataloader_num_workers=options.workers,
        logging_steps=10,
        eval_strategy="steps",
        eval_steps=options.steps // 2,
        save_steps=options.steps // 2,
        report_to=[],
    )
    model = AutoModelForCausalLM.from_config(config)
    Trainer(model, arguments, train_dataset=samples, eval_dataset=samples[:16]).train()


if __name__ == "__main__":
    main()
