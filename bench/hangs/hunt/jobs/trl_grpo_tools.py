"""Train an agent with GRPO under ZeRO stage 3. One token of the tiny vocabulary is a whole tool call."""

import deepspeed
import torch
from accelerate import DistributedType, PartialState
from datasets import Dataset
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen2_5_chat_template

# Only CPU inference uses this extension; do not compile it at start-up.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
if not torch.cuda.is_available():
    # Under DeepSpeed on a CPU, Accelerate picks no backend, and takes each rank for the only one.
    PartialState._prepare_backend = lambda *_: ("gloo", DistributedType.MULTI_CPU)

CALL = '<tool_call>{"name": "look_up", "arguments": {}}</tool_call>'
ZERO_3 = {
    "train_micro_batch_size_per_gpu": "auto",
    "gradient_accumulation_steps": "auto",
    "bf16": {"enabled": "auto"},
    "zero_optimization": {"stage": 3, "reduce_bucket_size": "auto", "stage3_prefetch_bucket_size": "auto"},
}


def make_tokenizer() -> PreTrainedTokenizerFast:
    words = ["<pad>", "<|im_end|>", "<|im_start|>", "?", "assistant", "\n", "yes", "no"]
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.Split("\n", "isolated")
    core.decoder = decoders.Fuse()
    core.add_tokens(["<|im_start|>", CALL])
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        eos_token="<|im_end|>",
        padding_side="left",
        chat_template=qwen2_5_chat_template,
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


def look_up() -> str:
    """Look the answer up."""
    return "yes"


def brevity(completion_ids: list[list[int]], **_: object) -> list[float]:
    return [-len(ids) / 10 for ids in completion_ids]


def main() -> None:
    set_seed(0)
    tokenizer = make_tokenizer()
    prompts = Dataset.from_list(
        [{"prompt": [{"role": "user", "content": word}]} for word in ["yes", "no"] * 4]
    )
    args = GRPOConfig(
        "out",
        max_steps=2,
        per_device_train_batch_size=4,
        num_generations=2,
        max_completion_length=40,
        max_tool_calling_iterations=1,
        generation_kwargs={"max_new_tokens": 6},
        save_strategy="no",
        deepspeed=ZERO_3,
        bf16=False,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = GRPOTrainer(
        model=make_model(len(tokenizer)),
        reward_funcs=brevity,
        tools=[look_up],
        args=args,
        train_dataset=prompts,
        processing_class=tokenizer,
    )
    trainer.train()


if __name__ == "__main__":
    main()
