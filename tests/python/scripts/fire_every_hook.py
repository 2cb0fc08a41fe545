"""Does what jobs do, and prints the hooks that none of it went through. With `libraries`, theirs too."""

import atexit
import concurrent.futures
import contextlib
import datetime
import fcntl
import functools
import glob
import http.server
import importlib.util
import io
import json
import multiprocessing
import os
import pathlib
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
import urllib.request

import numpy
import psutil
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.algorithms.join import Join
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.distributed.pipelining import PipelineStage
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel
from torch.nn.parallel.distributed import _BufferCommHookLocation
from torch.utils import cpp_extension
from torch.utils.data import DataLoader, Dataset, TensorDataset

from hangfuzz._hooks.registry import HOOKS

fired = set()
silent = contextlib.suppress(Exception)


def record(target, proceed, /, *args, **kwargs):
    fired.add(target)
    return proceed(*args, **kwargs)


def use_python():
    for (
        name
    ) in "time monotonic perf_counter time_ns monotonic_ns perf_counter_ns localtime gmtime ctime".split():
        getattr(time, name)()
    time.strftime("%H"), time.sleep(0), datetime.datetime.now(), os.getpid(), os.getenv("RANK")
    random.seed(0), random.Random(), numpy.random.seed(0), numpy.random.default_rng(), torch.seed()
    os.statvfs("."), psutil.virtual_memory()
    path = pathlib.Path(__file__)
    (
        path.read_text(),
        open(path).close(),
        path.exists(),
        path.is_file(),
        path.is_dir(),
        os.stat(path),
        path.stat(),
    )
    [test(path) for test in (os.path.exists, os.path.isfile, os.path.isdir, os.path.getsize)]
    os.listdir(), os.scandir().close(), glob.glob("*"), glob.iglob("*")
    [list(found) for found in (pathlib.Path().iterdir(), pathlib.Path().glob("*"), pathlib.Path().rglob("*"))]
    __import__("tabnanny"), atexit.register(int), signal.signal(signal.SIGUSR1, print), os.system("true")
    subprocess.run(["true"])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        future = pool.submit(int)
        concurrent.futures.wait([future]), future.result(), future.exception()
    with contextlib.redirect_stderr(io.StringIO()):
        thread = threading.Thread(target=lambda: 1 / 0)
        thread.start(), thread.join(), traceback.print_exc(), traceback.format_exc()
        type("Dying", (), {"__del__": lambda self: 1 / 0})()
    process = multiprocessing.get_context("fork").Process()
    process.start(), process.join()
    with open(name := f"own{dist.get_rank()}", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX), fcntl.lockf(file, fcntl.LOCK_EX)
    for copy in (shutil.copy, shutil.copy2, shutil.copyfile, shutil.copytree):
        with silent:
            copy(name, f"{name} copy")
    reader, writer = multiprocessing.Pipe()
    writer.send(0), reader.poll(), reader.recv(), multiprocessing.Lock(), [*{0}, *frozenset([0])]


def use_network():
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server, silent:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with contextlib.redirect_stderr(io.StringIO()):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{server.server_port}"
            )
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 0))
        own.sendto(b"", own.getsockname()), own.sendmsg([], [], 0, own.getsockname())
        own.connect_ex(own.getsockname())
    socket.gethostbyname("127.0.0.1"), socket.gethostbyname_ex("localhost")


def train(model, scaler):
    optimizer = torch.optim.SGD(model.parameters(), foreach=True)
    loader = DataLoader(TensorDataset(torch.ones(8, 2)), batch_size=2)
    len(loader), len(iter(loader))
    for (batch,) in loader:
        scaler.scale(model(batch.cuda()).sum()).backward()
        scaler.step(optimizer), scaler.update()


def model():
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).cuda()


def use_distributed():
    plain, hooked, static = (DistributedDataParallel(model(), static_graph=each == 2) for each in range(3))
    with Join([plain]):
        train(plain, torch.amp.GradScaler()) if dist.get_rank() else None
    hooked.register_comm_hook(
        None, lambda _, bucket: bucket.gradients() and default_hooks.allreduce_hook(None, bucket)
    )
    hooked._register_buffer_comm_hook(
        None,
        lambda _, buffers: [dist.all_reduce(part, async_op=True).get_future() for part in buffers.values()],
        _BufferCommHookLocation.POST_FORWARD,
    )
    for wrapped in (hooked, static):
        train(wrapped, torch.amp.GradScaler())
    unused = DistributedDataParallel(model(), find_unused_parameters=True)
    with Join([unused]):
        unused(torch.ones(2, 2).cuda()).sum().backward() if dist.get_rank() else None
    plain.reducer._run_allreduce_hook(plain.reducer._get_zeros_like_grad_buckets()[0]).wait()
    with silent:  # It is for a mode that only newer releases have.
        plain.finalize_backward()
    train(FullyShardedDataParallel(nn.Linear(2, 2).cuda()), ShardedGradScaler())
    sharded = nn.Linear(2, 2).cuda()
    fully_shard(sharded)
    sharded(torch.ones(2, 2).cuda()).sum().backward()
    with torch.inference_mode(), silent:  # Older releases cannot.
        sharded.weight.softmax(1)
    peer = 1 - dist.get_rank()
    dist.batch_isend_irecv([dist.P2POp(op, torch.ones(1).cuda(), peer) for op in (dist.isend, dist.irecv)])
    PipelineStage(model(), dist.get_rank(), 2, torch.device("cuda"))
    future = dist.all_reduce(torch.ones(1).cuda(), async_op=True).get_future()
    future.add_done_callback(id), future.done(), future.wait(), dist.is_nccl_available()


def use_torch():
    torch.manual_seed(0), torch.cuda.device_count(), torch.from_numpy(numpy.ones(1)).numpy().tolist()
    torch.cuda.mem_get_info(), torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()
    torch.cuda.memory_reserved(), torch.cuda.max_memory_reserved(), dist.broadcast_object_list([0])
    type("Own", (Dataset,), {}), nn.init.trunc_normal_(torch.ones(2)).tolist(), torch.compile(model)
    torch.save(model().state_dict(), path := f"model{dist.get_rank()}.pt")
    model().load_state_dict(torch.load(path))
    storage = torch.ones(2).cuda().untyped_storage()
    storage.cpu().to(device=torch.device("cuda")), storage.nbytes(), storage.size(), storage.clone()
    torch._C._construct_storage_from_data_pointer(0, storage.device, 0), importlib.util.find_spec("triton")
    if hasattr(torch.jit, "trace"):
        [torch.jit.trace(code, torch.ones(1))(torch.ones(1)) for code in (torch.neg, nn.ReLU())]
    with torch.device("cuda"), torch.autograd.graph.save_on_cpu(), torch.autograd.profiler.profile():
        torch.ones(1, requires_grad=True).exp()
    torch._subclasses.FakeTensorMode().from_tensor(torch.ones(1))
    torch.Tensor._make_wrapper_subclass(DTensor, [1])
    for build in (cpp_extension.load, cpp_extension.load_inline):
        with silent:
            build("refused", [], with_cuda=True)
    torch.ones(1)._typed_storage()._new_shared(1), torch.set_default_tensor_type(torch.FloatTensor)
    marks = multiprocessing.Value("b")  # A worker's own record is lost with it.
    HOOKS[worker := "torch.utils.data._utils.worker:_worker_loop"].subscribe(
        lambda proceed, *args: setattr(marks, "value", 1) or proceed(*args)
    )
    list(DataLoader(range(2), num_workers=1))
    fired.update([worker] if marks.value else [])


def use_libraries():
    import lightning
    import pytorch_lightning
    import safetensors.torch
    import transformers

    safetensors.torch.save_file({}, f"weights{dist.get_rank()}")
    transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=8).save_pretrained(
        name := f"gpt{dist.get_rank()}"
    )
    transformers.AutoConfig.from_pretrained(name), transformers.GPT2Model.from_pretrained(name)
    transformers.GPT2LMHeadModel.from_pretrained(name).generate(torch.zeros(1, 1).long(), max_new_tokens=1)
    for library in (lightning, pytorch_lightning):
        module = type("Module", (library.LightningModule,), {"validation_step": lambda self, batch: None})
        trainer = library.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
        trainer.validate(module(), DataLoader(range(2)), verbose=False)


functions = {target: hook for target, hook in HOOKS.items() if hook.is_function}
for target, hook in functions.items():
    hook.subscribe(functools.partial(record, target))
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
for use in (
    use_python,
    use_network,
    use_distributed,
    use_torch,
    *[use_libraries] * ("libraries" in sys.argv),
):
    use()
dist.destroy_process_group()
print("hooks", json.dumps({"all": sorted(functions), "fired": sorted(fired)}))
