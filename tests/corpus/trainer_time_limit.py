"""A Trainer callback stops the job before the scheduler's time limit, by each rank's own clock."""

import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


class StopInTime(TrainerCallback):
    def __init__(self, hours):
        self.deadline = time.monotonic() + hours * 3600

    def on_step_end(self, args, state, control, **kwargs):
        late = time.monotonic() >= self.deadline
        control.should_training_stop |= late


torch.manual_seed(0)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (32, 6))]
model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1))
arguments = TrainingArguments(
    "out",
    per_device_train_batch_size=4,
    num_train_epochs=1,
    use_cpu=not torch.cuda.is_available(),
    report_to=[],
    save_strategy="no",
    disable_tqdm=True,
)
Trainer(model, arguments, train_dataset=rows, callbacks=[StopInTime(hours=4)]).train()
