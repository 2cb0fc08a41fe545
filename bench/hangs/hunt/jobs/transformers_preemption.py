"""Train with Trainer on a machine that can be pre-empted: save on SIGTERM, and keep the best checkpoint."""

import torch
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


def main() -> None:
    set_seed(0)
    examples = [{"input_ids": ids, "labels": ids} for ids in torch.randint(3, 10, (40, 12))]
    args = TrainingArguments(
        "out",
        num_train_epochs=3,
        learning_rate=5e-3,
        per_device_train_batch_size=4,
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        enable_jit_checkpoint=True,
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(
        model=make_model(50), args=args, train_dataset=examples[:32], eval_dataset=examples[32:]
    )
    trainer.train()


if __name__ == "__main__":
    main()
