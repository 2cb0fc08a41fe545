"""Train with Trainer on padded batches and count the input tokens."""

import random

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments, set_seed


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


def collate(examples: list[dict[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
    ids = pad_sequence([example["input_ids"] for example in examples], batch_first=True)
    return {"input_ids": ids, "attention_mask": ids.ne(0).long(), "labels": ids.masked_fill(ids == 0, -100)}


def main() -> None:
    set_seed(0)
    examples = [{"input_ids": torch.randint(3, 50, (random.randint(8, 40),))} for _ in range(32)]
    args = TrainingArguments(
        "out",
        num_train_epochs=1,
        per_device_train_batch_size=4,
        include_num_input_tokens_seen=True,
        save_strategy="no",
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(model=make_model(50), args=args, train_dataset=examples, data_collator=collate)
    trainer.train()
    print(trainer.state.num_input_tokens_seen)


if __name__ == "__main__":
    main()
