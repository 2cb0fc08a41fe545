"""Sample continuations of each rank's prompts from a model sharded with FSDP."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import LlamaConfig, LlamaForCausalLM, set_seed


def init() -> torch.device:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
        return device
    dist.init_process_group("gloo")
    return torch.device("cpu")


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


def main(vocab_size: int = 1000) -> None:
    device = init()
    set_seed(0)
    model = make_model(vocab_size).to(device).eval()
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for layer in model.model.layers:
        fully_shard(layer, mesh=mesh)
    fully_shard(model, mesh=mesh)

    prompts = torch.randint(3, vocab_size, (4, 1, 5))
    set_seed(dist.get_rank())
    outputs = []
    for prompt in prompts[dist.get_rank() :: dist.get_world_size()].to(device):
        output = model.generate(
            prompt, attention_mask=torch.ones_like(prompt), do_sample=True, top_k=0, max_new_tokens=12
        )
        outputs.append(output[0].tolist())
    gathered = [None] * dist.get_world_size()
    dist.all_gather_object(gathered, outputs)
    print(gathered)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
