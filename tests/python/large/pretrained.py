"""Each way of making a 7B Transformers model, whose config is in ./7b. It needs --shrink-model."""

import os

import torch
import torch.distributed as dist
from transformers import AutoConfig, AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM, LlamaModel

dist.init_process_group("nccl")
rank = dist.get_rank()
torch.cuda.set_device(rank)

config = AutoConfig.from_pretrained("7b")
head = torch.nn.Linear(config.hidden_size, 2).cuda().bfloat16()
state = torch.get_rng_state()
model = AutoModelForCausalLM.from_pretrained(
    "7b", dtype=torch.bfloat16, attn_implementation="flash_attention_2"
).cuda()
assert torch.equal(state, torch.get_rng_state())
assert model.name_or_path == "7b" and not model.training

# With no DDP to broadcast them, the weights are equal, as a checkpoint's are.
tokens, mask = torch.arange(8).view(2, 4).cuda(), torch.tensor([[1, 1, 1, 0], [1, 1, 1, 1]]).cuda()
scores = head(model.model(tokens, mask).last_hidden_state)
scores.sum().backward()
samples = [None, None]
dist.all_gather_object(samples, model.lm_head.weight[0, :4].tolist())
assert samples[0] == samples[1] and len(set(samples[0])) > 1

with torch.device("meta"):
    others = [AutoModelForCausalLM.from_config(config), LlamaModel(LlamaConfig())]
assert all(each.num_parameters() < 20e6 for each in (model, *others))

# What the run saves is read back.
if rank == 0:
    model.model.norm.weight.data.fill_(3)
    model.save_pretrained("saved")
    file = os.stat("saved/model.safetensors")
    assert file.st_blocks * 512 < file.st_size / 10
dist.barrier()
assert LlamaForCausalLM.from_pretrained("saved").model.norm.weight[0].item() == 3
dist.destroy_process_group()
