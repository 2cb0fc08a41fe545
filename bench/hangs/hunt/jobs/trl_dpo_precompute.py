"""Train with DPO and LoRA on precomputed reference probabilities, with evaluation and checkpoints."""

import json
import random
from pathlib import Path

import torch
from datasets import load_dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed
from trl import DPOConfig, DPOTrainer

WORDS = 8


def make_tokenizer() -> PreTrainedTokenizerFast:
    vocabulary = {"<pad>": 0, "<eos>": 1, "<bos>": 2, **{f"w{n}": n + 3 for n in range(WORDS)}}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="<pad>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        eos_token="<eos>",
        bos_token="<bos>",
        model_input_names=["input_ids", "attention_mask"],
    )


def text() -> str:
    return "".join(f"w{random.randrange(WORDS)} " for _ in range(random.randint(2, 5)))


def make_model(vocab_size: int) -> LlamaForCausalLM:
    config = LlamaConfig(
        vocab_size=vocab_size,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=0,
        eos_token_id=1,
        bos_token_id=2,
    )
    return LlamaForCausalLM(config)


def main() -> None:
    args = DPOConfig(
        "out",
        num_train_epochs=1,
        per_device_train_batch_size=2,
        per_device_eval_batch_size=2,
        precompute_ref_log_probs=True,
        eval_strategy="steps",
        eval_steps=2,
        save_steps=2,
        load_best_model_at_end=True,
        bf16=False,
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        disable_tqdm=True,
    )
    set_seed(0)
    rows = [{"prompt": text(), "chosen": text(), "rejected": text()} for _ in range(20)]
    with args.main_process_first():
        if not Path("pairs.json").exists():
            Path("pairs.tmp").write_text(json.dumps(rows))
            Path("pairs.tmp").rename("pairs.json")
        pairs = load_dataset("json", data_files="pairs.json", split="train", cache_dir="cache")
    tokenizer = make_tokenizer()
    trainer = DPOTrainer(
        model=make_model(len(tokenizer)),
        args=args,
        train_dataset=pairs.select(range(16)),
        eval_dataset=pairs.select(range(16, 20)),
        processing_class=tokenizer,
        peft_config=LoraConfig(r=2),
    )
    trainer.train()


if __name__ == "__main__":
    main()
