seed: 1234
output_dir: runs/llama-7b
epochs: 3
max_steps: 100000
log_every: 10
eval_every: 2000
save_every: 5000

model:
  path: llama-7b  # From the script's folder.
  attention: flash_attention_2

data:
  # JSON Lines shards, each line a document's "input_ids". Without them a made-up corpus is streamed.
  train_files: null
  eval_files: null
  made_up_documents: 512
  length: 4096
  batch_size: 2
  eval_batches: 2

optimizer:
  lr: 3.0e-4
  weight_decay: 0.1
  warmup_steps: 2000
  max_grad_norm: 1.0

wandb:
  project: llama-7b
  mode: offline

hydra:
  run:
    dir: ${output_dir}/hydra
