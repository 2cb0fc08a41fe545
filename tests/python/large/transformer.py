"""A hand-written transformer, trained in several ways. With the defaults it has 1.3 billion parameters."""

import argparse
import contextlib
import os

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecisionPolicy, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser()
parser.add_argument("--ways", default="ddp", help="ddp, amp, views, fsdp1 or fsdp2; several with commas")
parser.add_argument("--layers", type=int, default=24)
parser.add_argument("--width", type=int, default=2048)
parser.add_argument("--words", type=int, default=50304)
parser.add_argument("--length", type=int, default=1024)
parser.add_argument("--steps", type=int, default=3)
args = parser.parse_args()


class Block(nn.Module):
    def __init__(self, width, heads=16):
        super().__init__()
        self.heads = heads
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width), nn.Dropout(0.1)
        )

    def forward(self, x):
        parts = self.qkv(self.before_attention(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        x = x + self.mix(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(self.before_mlp(x))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(args.words, args.width), nn.Embedding(args.length, args.width)
        self.blocks = nn.Sequential(*(Block(args.width) for _ in range(args.layers)))
        self.norm, self.head = nn.LayerNorm(args.width), nn.Linear(args.width, args.words, bias=False)
        self.head.weight = nn.init.trunc_normal_(self.words.weight, std=0.02, a=-0.04, b=0.04)
        self.register_buffer("temperature", torch.tensor(1.5))

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1], device=tokens.device))
        return self.head(self.norm(self.blocks(x))) / self.temperature


def wrap(model, way):
    if way == "fsdp2":
        policy = MixedPrecisionPolicy(torch.bfloat16, torch.float32)
        for part in (*model.blocks, model):
            fully_shard(part, mp_policy=policy)
        return model
    if way == "fsdp1":
        return FullyShardedDataParallel(model, auto_wrap_policy=ModuleWrapPolicy({Block}))
    unusual = way == "views"
    return DistributedDataParallel(model, gradient_as_bucket_view=unusual, find_unused_parameters=unusual)


def save_and_load(model, optimizer, way):
    if way.startswith("fsdp"):
        weights, moments = get_state_dict(model, optimizer)
        dcp.save({"model": weights, "optimizer": moments}, checkpoint_id=way)
        dcp.load({"model": weights, "optimizer": moments}, checkpoint_id=way)
        set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)
        return
    if dist.get_rank() == 0:
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, f"{way}.pt")
    dist.barrier()
    state = torch.load(f"{way}.pt", map_location=device)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])


def train(way):
    torch.manual_seed(dist.get_rank())
    model = Transformer().to(device)
    count = sum(parameter.numel() for parameter in model.parameters())
    model = wrap(model, way)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=way == "views" or None)
    scaler = torch.amp.GradScaler(enabled=way == "amp", init_scale=4.0)
    for step in range(args.steps):
        tokens = torch.randint(args.words, (2, args.length), device=device)
        with torch.autocast("cuda") if way == "amp" else contextlib.nullcontext():
            loss = F.cross_entropy(model(tokens).flatten(0, 1).float(), tokens.flatten())
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        if way == "fsdp1":
            norm = model.clip_grad_norm_(1.0)
        else:
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad(set_to_none=way != "views")
        mean = loss.detach().clone()
        dist.all_reduce(mean, dist.ReduceOp.AVG)
        norm = norm.full_tensor() if way == "fsdp2" else norm
        if step < 3:
            print(way, count, step, dist.get_rank(), loss.item(), mean.item(), norm.item())
        if step == 1:
            save_and_load(model, optimizer, way)


device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
dist.init_process_group("nccl")
for way in args.ways.split(","):
    train(way)
dist.destroy_process_group()
