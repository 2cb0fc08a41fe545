"""families.py [TYPE...]: one training pass of Transformers' architectures, at their default sizes."""

import sys

import torch
import torch.distributed as dist
import transformers


def text():
    tokens = torch.randint(5, 100, (2, 32), device="cuda")
    return {"input_ids": tokens, "labels": tokens}


def images():
    return {"pixel_values": torch.randn(2, 3, 224, 224, device="cuda"), "labels": torch.arange(2).cuda()}


FAMILIES = {
    ("CausalLM", text): """bloom cohere2 deepseek_v3 falcon gemma gemma2 gemma3 glm4 gpt2 gpt_bigcode gpt_neo
        gpt_neox gpt_oss gptj granite llama llama4_text mamba mistral mixtral mpt olmo2 opt phi phi3 qwen2
        qwen2_moe qwen3 qwen3_moe qwen3_next smollm3 starcoder2""",
    ("Seq2SeqLM", text): "bart t5",
    ("MaskedLM", text): "albert bert deberta-v2 distilbert electra modernbert roberta",
    ("ImageTextToText", text): "llava qwen2_5_vl",
    ("ImageClassification", images): "clip dinov2 resnet swin vit",
}

dist.init_process_group("nccl")
for (task, batch), names in FAMILIES.items():
    for name in (name for name in names.split() if name in sys.argv or not sys.argv[1:]):
        config = transformers.AutoConfig.for_model(name, decoder_start_token_id=0)
        model = getattr(transformers, f"AutoModelFor{task}").from_config(config).cuda()
        loss = model(**batch()).loss
        loss.backward()
        print(name, f"{model.num_parameters():,}", flush=True)
        assert loss.isfinite(), name
