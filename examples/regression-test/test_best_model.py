"""A regression test for a hang in Transformers' Trainer. It fails on 4.56.2 and passes on 4.57.1.

There, a rank that looks for the best checkpoint's folder before rank 0 has made it skips a barrier. Nothing
here forces that race: hangfuzz tries the orders in which the ranks can run.
"""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments, set_seed


def train_and_load_the_best():
    set_seed(0)
    config = LlamaConfig(
        vocab_size=10, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2
    )
    examples = [{"input_ids": ids, "labels": ids} for ids in torch.randint(10, (16, 4))]
    args = TrainingArguments(
        "out",
        num_train_epochs=1,
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        report_to="none",
    )
    Trainer(LlamaForCausalLM(config), args, train_dataset=examples, eval_dataset=examples).train()


def test_loading_the_best_model_does_not_hang(assert_no_findings):
    assert_no_findings(train_and_load_the_best, ranks=2, runs=10, options=["--vary", "schedule,slow"])
