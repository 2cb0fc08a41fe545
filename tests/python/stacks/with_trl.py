"""TRL's trainers on a tiny Llama: sft (with LoRA), dpo or grpo.

With --bug, rank 0 alone evaluates at the end.
"""

import sys

import trl
from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast, set_seed

WORDS = 60
core = Tokenizer(models.WordLevel({"<pad>": 0, "<eos>": 1, **{str(n): n + 2 for n in range(WORDS)}}, "<pad>"))
core.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", eos_token="<eos>")
set_seed(0)
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
config = LlamaConfig(vocab_size=WORDS + 2, pad_token_id=0, eos_token_id=1, **sizes)
model = AutoModelForCausalLM.from_config(config)


def column(first):
    return [" ".join(str(first + row + at) for at in range(2 + row % 3)) + " " for row in range(16)]


def brevity(completions, **_):
    return [-len(text) / 20 for text in completions]


settings = {
    "output_dir": "out",
    "max_steps": 2,
    "logging_steps": 1,
    "report_to": "none",
    "disable_tqdm": True,
}
settings.update(per_device_train_batch_size=2, per_device_eval_batch_size=2)
method = sys.argv[1]
if method == "sft":
    data = Dataset.from_dict({"text": column(0)})
    kind, args, more = trl.SFTTrainer, trl.SFTConfig(**settings), {"peft_config": LoraConfig(r=2)}
elif method == "dpo":
    data = Dataset.from_dict({"prompt": column(0), "chosen": column(10), "rejected": column(20)})
    reference = AutoModelForCausalLM.from_config(config)
    kind, args, more = trl.DPOTrainer, trl.DPOConfig(**settings), {"ref_model": reference}
else:
    data = Dataset.from_dict({"prompt": column(0)})
    args = trl.GRPOConfig(num_generations=2, max_completion_length=4, **settings)
    kind, more = trl.GRPOTrainer, {"reward_funcs": brevity}
held_out = data.select(range(4))
trainer = kind(
    model, args=args, train_dataset=data, eval_dataset=held_out, processing_class=tokenizer, **more
)
trainer.train()
if trainer.is_world_process_zero() or "--bug" not in sys.argv:
    trainer.evaluate()
trainer.save_model()
