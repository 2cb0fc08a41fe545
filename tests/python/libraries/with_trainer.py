"""with_trainer.py [MODEL]: fine-tunes a language model, by default a tiny one, with the Trainer."""

import sys
import tempfile

import torch
import transformers
from transformers import AutoModelForCausalLM, GPT2Config, Trainer, TrainingArguments

if __name__ == "__main__":
    transformers.set_seed(0)
    source = sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp()
    if not sys.argv[1:]:
        tiny = GPT2Config(vocab_size=64, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
        AutoModelForCausalLM.from_config(tiny).save_pretrained(source)
    model = AutoModelForCausalLM.from_pretrained(source)
    tokens = torch.arange(12)
    samples = [{"input_ids": tokens + shift, "labels": tokens + shift} for shift in range(8)]
    arguments = TrainingArguments(
        "output",
        max_steps=4,
        per_device_train_batch_size=2,
        learning_rate=2e-4 if sys.argv[1:] else 1e-2,
        bf16=not sys.argv[1:],  # Slow on most CPUs, so only for the tiny model.
        gradient_checkpointing=True,
        eval_strategy="steps",
        eval_steps=4,
        save_steps=4,
        load_best_model_at_end=True,
        disable_tqdm=True,
        report_to=[],
    )
    trainer = Trainer(model, arguments, train_dataset=samples, eval_dataset=samples)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    after = trainer.evaluate()["eval_loss"]
    assert (arguments.world_size, model.device.type) == (2, "cuda")
    assert after < before, (before, after)
    if trainer.is_world_process_zero():
        print(f"trainer loss {before:.9f}\ntrainer loss {after:.9f}")
