"""Train a Mixtral model with DeepSpeed ZeRO stage 3."""

import torch

if not hasattr(torch.jit, "script"):  # Older DeepSpeed releases use it on import.
    torch.jit.script = lambda function: function

import deepspeed
from torch.utils.data import DataLoader, DistributedSampler
from transformers import MixtralConfig, MixtralForCausalLM

# Only CPU inference uses this extension; do not compile it at start-up.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def main(length: int = 16) -> None:
    deepspeed.init_distributed("nccl" if torch.cuda.is_available() else "gloo")
    torch.manual_seed(0)
    config = MixtralConfig(
        vocab_size=50,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        num_local_experts=8,
        num_experts_per_tok=2,
        use_cache=False,
    )
    model = MixtralForCausalLM(config)
    zero = {"stage": 3, "stage3_param_persistence_threshold": 0, "reduce_bucket_size": 10_000}
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.AdamW(model.parameters(), lr=1e-3),
        config={"train_micro_batch_size_per_gpu": 2, "zero_optimization": zero},
    )
    sequences = torch.randint(50, (16, length))
    for ids in DataLoader(sequences, batch_size=2, sampler=DistributedSampler(sequences)):
        ids = ids.to(engine.device)
        engine.backward(engine(input_ids=ids, labels=ids).loss)
        engine.step()
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
