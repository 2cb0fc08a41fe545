"""Train with GRPO and a reward function that logs a statistic of the answers it can parse."""

import random
from collections.abc import Callable

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed
from trl import GRPOConfig, GRPOTrainer

WORDS = 8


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


def parse(completion: str) -> int | None:
    """The answer is the number in the last word."""
    words = completion.split()
    return int(words[-1][1:]) if words else None


def reward(completions: list[str], log_metric: Callable[[str, float], None], **_: object) -> list[float]:
    rewards = []
    for answer in map(parse, completions):
        if answer is None:
            rewards.append(-1.0)
        else:
            log_metric("answer_error", abs(answer - 3))
            rewards.append(-abs(answer - 3) / WORDS)
    return rewards


def main() -> None:
    set_seed(0)
    tokenizer = make_tokenizer(WORDS)
    tokenizer.padding_side = "left"
    prompts = Dataset.from_dict({"prompt": [text(3) for _ in range(16)]})
    args = GRPOConfig(
        "out",
        max_completion_length=6,
        max_steps=4,
        per_device_train_batch_size=4,
        num_generations=2,
        save_strategy="no",
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        disable_tqdm=True,
    )
    trainer = GRPOTrainer(
        model=make_model(len(tokenizer)),
        reward_funcs=reward,
        args=args,
        train_dataset=prompts,
        processing_class=tokenizer,
    )
    trainer.train()


if __name__ == "__main__":
    main()
