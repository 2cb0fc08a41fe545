"""Generate from a sharded model, each rank for its own prompts, with a chunked prefill and a time limit."""

import os

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, DistributedSampler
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


def collate(prompts: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    ids = pad_sequence(prompts, batch_first=True, padding_side="left")
    return {"input_ids": ids, "attention_mask": (ids != 0).long()}


def main(lengths: tuple[int, ...] = (9, 10, 11, 12, 13, 14, 15, 16)) -> None:
    device = init()
    set_seed(0)
    model = make_model(50).to(device).eval()
    for layer in model.model.layers:
        fully_shard(layer)
    fully_shard(model)
    prompts = [torch.randint(3, 50, (length,)) for length in lengths]
    sampler = DistributedSampler(prompts, shuffle=False)
    for batch in DataLoader(prompts, batch_size=2, sampler=sampler, collate_fn=collate):
        inputs = {name: tensor.to(device) for name, tensor in batch.items()}
        print(
            model.generate(**inputs, max_new_tokens=4, max_time=60.0, prefill_chunk_size=8, synced_gpus=True)
        )
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
