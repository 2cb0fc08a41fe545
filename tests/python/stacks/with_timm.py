"""The parts of timm's training script: model, loader, mixup, scaler, EMA and synchronised batch norm.

With --bug, rank 0 alone averages the batch norms' statistics.
"""

import argparse
import sys

import numpy
import timm
import torch
from PIL import Image
from timm import utils
from timm.data import FastCollateMixup, create_loader
from timm.layers import convert_sync_batchnorm
from timm.loss import SoftTargetCrossEntropy
from timm.optim import create_optimizer_v2
from timm.scheduler import create_scheduler_v2


class Pictures(torch.utils.data.Dataset):
    transform = None

    def __len__(self):
        return 16

    def __getitem__(self, index):
        pixels = numpy.random.default_rng(index).integers(256, size=(40, 40, 3), dtype=numpy.uint8)
        return self.transform(Image.fromarray(pixels)), index % 4


args = argparse.Namespace(device="cuda")
device = utils.init_distributed_device(args)
utils.random_seed(42, args.rank)
model = convert_sync_batchnorm(timm.create_model("test_resnet", num_classes=4)).to(device)
optimizer = create_optimizer_v2(model, "sgd", lr=0.01)
scheduler, epochs = create_scheduler_v2(optimizer, num_epochs=2)
scaler, average = utils.NativeScaler(), utils.ModelEmaV3(model)
model = torch.nn.parallel.DistributedDataParallel(model, device_ids=[device])
mixup = FastCollateMixup(num_classes=4)
loader = create_loader(
    Pictures(), (3, 32, 32), 4, is_training=True, distributed=True, collate_fn=mixup, device=device
)

for epoch in range(epochs):
    loader.sampler.set_epoch(epoch)
    for pictures, targets in loader:
        with torch.autocast("cuda"):
            loss = SoftTargetCrossEntropy()(model(pictures), targets)
        optimizer.zero_grad()
        scaler(loss, optimizer, clip_grad=1.0, parameters=model.parameters())
        average.update(model)
    if utils.is_primary(args) or "--bug" not in sys.argv:
        utils.distribute_bn(model, args.world_size, reduce=True)
    mean = utils.reduce_tensor(loss.detach(), args.world_size).item()
    scheduler.step(epoch + 1, mean)
torch.distributed.destroy_process_group()
