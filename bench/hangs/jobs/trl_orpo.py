"""Align a language model with ORPO on pairs of answers."""

import random

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed
from trl import ORPOConfig, ORPOTrainer

WORDS = 50


def make_tokenizer(words: int) -> PreTrainedTokenizerFast:
    vocabulary = {"<pad>": 0, "<eos>": 1, "<bos>": 2, **{f"w{n}": n + 3 for n in range(words)}}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="<pad>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        eos_token="<eos>",
        bos_token="<bos>",
        model_input_names=["input_ids", "attention_mask"],
    )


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


def text(length: int) -> str:
    return " ".join(f"w{random.randrange(WORDS)}" for _ in range(length))


def main() -> None:
    set_seed(0)
    tokenizer = make_tokenizer(WORDS)
    pairs = Dataset.from_list(
        [
            {
                "prompt": text(4) + " ",
                "chosen": text(random.randint(4, 20)),
                "rejected": text(random.randint(4, 20)),
            }
            for _ in range(16)
        ]
    )
    args = ORPOConfig(
        "out",
        max_length=64,
        max_prompt_length=16,
        num_train_epochs=1,
        per_device_train_batch_size=2,
        remove_unused_columns=False,
        save_strategy="no",
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        disable_tqdm=True,
    )
    ORPOTrainer(
        model=make_model(len(tokenizer)), args=args, train_dataset=pairs, processing_class=tokenizer
    ).train()


if __name__ == "__main__":
    main()
