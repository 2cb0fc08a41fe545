"""Fine-tune with SFT under ZeRO stage 3, and log completions of the evaluation prompts on the way."""

import random

import deepspeed
import torch
from accelerate import DistributedType, PartialState
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed
from trl import LogCompletionsCallback, SFTConfig, SFTTrainer

# Only CPU inference uses this extension; do not compile it at start-up.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
if not torch.cuda.is_available():
    # Under DeepSpeed on a CPU, Accelerate picks no backend, and takes each rank for the only one.
    PartialState._prepare_backend = lambda *_: ("gloo", DistributedType.MULTI_CPU)

WORDS = 8
ZERO_3 = {
    "train_micro_batch_size_per_gpu": "auto",
    "gradient_accumulation_steps": "auto",
    "bf16": {"enabled": "auto"},
    "zero_optimization": {"stage": 3, "reduce_bucket_size": "auto", "stage3_prefetch_bucket_size": "auto"},
}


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


def make_data(size: int) -> Dataset:
    return Dataset.from_list([{"prompt": text(), "completion": text()} for _ in range(size)])


def main(evaluation_size: int = 4) -> None:
    set_seed(0)
    tokenizer = make_tokenizer()
    args = SFTConfig(
        "out",
        max_steps=2,
        per_device_train_batch_size=2,
        per_device_eval_batch_size=2,
        eval_strategy="steps",
        eval_steps=2,
        save_strategy="no",
        deepspeed=ZERO_3,
        bf16=False,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = SFTTrainer(
        model=make_model(len(tokenizer)),
        args=args,
        train_dataset=make_data(8),
        eval_dataset=make_data(evaluation_size),
        processing_class=tokenizer,
    )
    trainer.add_callback(LogCompletionsCallback(trainer, GenerationConfig(max_new_tokens=3)))
    trainer.train()


if __name__ == "__main__":
    main()
