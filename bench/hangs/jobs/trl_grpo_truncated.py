"""Train with GRPO on high-entropy tokens, leaving truncated completions out of the loss."""

import random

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


def reward(completions: list[str], **_: object) -> list[float]:
    return [len(set(completion.split())) / 10 for completion in completions]


def main(max_completion_length: int = 24) -> None:
    set_seed(0)
    tokenizer = make_tokenizer(WORDS)
    tokenizer.padding_side = "left"
    prompts = Dataset.from_dict({"prompt": [text(3) for _ in range(16)]})
    args = GRPOConfig(
        "out",
        top_entropy_quantile=0.2,
        mask_truncated_completions=True,
        max_completion_length=max_completion_length,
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
