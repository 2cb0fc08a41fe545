"""A tensor knows its device, and the wrong one matters where it would on hardware."""

import contextlib
import copy
import gc
import io
import pickle
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from hangfuzz import _cuda

CPU, GPU0, GPU1 = map(torch.device, ("cpu", "cuda:0", "cuda:1"))


def on_gpu1(*shape):
    return torch.rand(*shape or (3,), device=GPU1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2).cuda(1),
        lambda: torch.ones(2).to(1),
        lambda: torch.ones(2).to("cuda:1", torch.half, True),
        lambda: torch.ones(2).to(on_gpu1()),
        lambda: torch.ones(2).type_as(on_gpu1()),
        lambda: torch.arange(3, device=1),
        lambda: torch.tensor([1.0], device="cuda:1"),
        lambda: torch.as_tensor(np.ones(2), device=GPU1),
        lambda: torch.zeros_like(torch.ones(2), device=GPU1),
        lambda: torch.zeros_like(on_gpu1()),
        lambda: on_gpu1().new_tensor([1, 2]),
        lambda: on_gpu1().new(2),
        lambda: on_gpu1().to(torch.int32),
        lambda: on_gpu1(2, 2).T.data[0],
        lambda: on_gpu1().max(0).indices,
        lambda: 2 * on_gpu1() + torch.tensor(1.0),
        lambda: on_gpu1()[torch.tensor([0, 1])],
        lambda: on_gpu1().to_sparse().to_dense(),
        lambda: torch.vmap(lambda row: row + torch.ones(2, device=row.device))(on_gpu1(3, 2)),
        lambda: copy.deepcopy(on_gpu1()),
        lambda: copy.deepcopy(nn.Parameter(on_gpu1())),
        lambda: pickle.loads(pickle.dumps(on_gpu1())),
        lambda: nn.Linear(2, 2).to(1).weight,
        lambda: nn.Linear(2, 2).to(on_gpu1()).weight,
        lambda: nn.Linear(2, 2, device="meta").to_empty(device=GPU1).weight,
        lambda: nn.LSTM(2, 2).cuda(1)(on_gpu1(3, 2))[1][0],
        lambda: nn.TransformerEncoderLayer(4, 2, 4, device=GPU1).eval()(on_gpu1(3, 4)),
        lambda: torch.ops.aten.add.Tensor(on_gpu1(), 1),
    ],
)
def test_result_is_on_the_gpu(make):
    tensor = make()
    assert (tensor.device, tensor.is_cuda, tensor.is_cpu) == (GPU1, True, False)
    assert tensor.get_device() == _cuda.device_index(tensor) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: on_gpu1().cpu(),
        lambda: on_gpu1().to("cpu"),
        lambda: torch.zeros_like(on_gpu1(), device="cpu"),
        lambda: torch.ones(3).copy_(on_gpu1()),
        lambda: torch.Tensor(3).copy_(on_gpu1()),
        lambda: torch.Tensor(1).expand_as(on_gpu1()),
        lambda: torch.tensor([on_gpu1().sum()]),
        lambda: on_gpu1().type(torch.LongTensor),
        lambda: nn.utils.rnn.pack_padded_sequence(on_gpu1(2, 2, 1), [2, 1]).batch_sizes,
    ],
)
def test_result_is_on_the_host(make):
    tensor = make()
    assert (tensor.device, _cuda.device_index(tensor)) == (CPU, None)


def test_a_transfer_copies_and_staying_put_does_not():
    array = np.zeros(2)
    source = torch.zeros(2)
    moved = source.cuda().add_(1)
    torch.as_tensor(array, device="cuda").add_(1)
    assert source.sum() == array.sum() == 0
    assert moved.cuda() is moved
    assert moved.to("meta").is_meta


def test_plain_cuda_means_the_current_device_of_the_thread():
    torch.cuda.set_device(1)
    seen = []
    thread = threading.Thread(target=lambda: seen.append(torch.ones(1, device="cuda").device))
    thread.start()
    thread.join()
    assert seen == [GPU0]
    assert torch.ones(1).cuda().device == GPU1
    with torch.cuda.device(0):
        assert torch.accelerator.current_device_index() == 0
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.cuda.set_device(2)


@contextlib.contextmanager
def default_device(device):
    torch.set_default_device(device)
    yield
    torch.set_default_device(None)


@pytest.mark.parametrize("using", [torch.device, default_device])
def test_default_device(using):
    with using("cuda:1"):
        assert nn.Linear(2, 2).weight.device == torch.tensor([1]).device == GPU1
        assert torch.ones(1, device="cpu").device == CPU
    assert torch.ones(1).device == CPU


def test_the_script_may_select_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert torch.cuda.device_count() == 1
    assert _cuda.physical_device(torch.ones(1).cuda().get_device()) == 1
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert torch.cuda.device_count() == 1


@pytest.mark.parametrize(
    "mix",
    [
        lambda other: on_gpu1() + other,
        lambda other: other * on_gpu1(),
        lambda other: on_gpu1().sub_(other),
        lambda other: on_gpu1() / other,
        lambda other: on_gpu1() == other,
        lambda other: on_gpu1() @ other,
        lambda other: torch.cat([on_gpu1(), other]),
        lambda other: F.mse_loss(on_gpu1(), other),
        lambda other: nn.Linear(3, 1).cuda(1)(other),
    ],
)
@pytest.mark.parametrize("device", [CPU, GPU0])
def test_mixing_devices_raises(mix, device):
    with pytest.raises(RuntimeError, match="same device"):
        mix(torch.ones(3, device=device))


def test_other_misuse_raises():
    with pytest.raises(TypeError, match="to host memory first"):
        np.asarray(on_gpu1())
    with pytest.raises(RuntimeError, match="indices should be"):
        torch.ones(3)[on_gpu1().long()]
    with pytest.raises(RuntimeError, match="cannot pin"):
        on_gpu1().pin_memory()


def test_what_hardware_allows_does_not_raise():
    assert torch.cat([torch.tensor([]), on_gpu1()]).device == GPU1
    assert (torch.Tensor(3) + on_gpu1()).device == GPU1  # Its origin was not seen.
    log_probabilities = on_gpu1(4, 1, 3).log_softmax(2)
    lengths = torch.tensor([4]), torch.tensor([2])
    assert F.ctc_loss(log_probabilities, torch.tensor([[1, 2]]), *lengths).device == GPU1
    target = torch.zeros(3)
    target[:] = on_gpu1()
    assert target.device == CPU


def test_text_names_the_device():
    tensor = torch.tensor([1.5], device=GPU1)
    assert repr(tensor) == f"{tensor}" == "tensor([1.5000], device='cuda:1')"
    assert f"{tensor[0]:.2f}" == "1.50"
    assert repr(tensor.cpu()) == "tensor([1.5000])"


def test_legacy_types():
    tensor = torch.cuda.LongTensor([1, 2])
    assert (tensor.device, tensor.type()) == (GPU0, "torch.cuda.LongTensor")
    assert isinstance(torch.ones(1).type("torch.cuda.HalfTensor"), torch.cuda.HalfTensor)
    assert not isinstance(torch.ones(1), torch.cuda.FloatTensor)
    torch.set_default_tensor_type("torch.cuda.DoubleTensor")
    made = torch.ones(1)
    torch.set_default_tensor_type(torch.FloatTensor)
    assert (made.type(), torch.ones(1).type()) == ("torch.cuda.DoubleTensor", "torch.FloatTensor")


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        (None, GPU1),
        ("cpu", CPU),
        (torch.device("cuda"), GPU0),
        ({"cuda:1": "cuda:0"}, GPU0),
        (lambda storage, _: storage.cuda(0), GPU0),
    ],
)
def test_save_and_load(location, expected):
    tensor, file = on_gpu1(), io.BytesIO()
    torch.save(tensor, file)
    file.seek(0)
    loaded = torch.load(file, map_location=location)
    gc.collect()  # Both calls leave storages in cycles.
    assert tensor.device == on_gpu1().device
    assert (loaded.device, loaded.tolist()) == (expected, tensor.tolist())


def test_safetensors(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    tensor = on_gpu1()
    safetensors.save_file({"t": tensor}, tmp_path / "file")
    assert torch.equal(safetensors.load_file(tmp_path / "file", device="cuda:1")["t"], tensor)


@pytest.mark.parametrize("workers", [0, 1])
def test_pinning_loader(workers):
    (batch,) = torch.utils.data.DataLoader([1, 2], 2, num_workers=workers, pin_memory=True)
    assert batch.is_pinned()
    assert batch.cuda(non_blocking=True).tolist() == [1, 2]
    assert torch.empty(1, pin_memory=True).is_pinned()
    assert not torch.empty(1).is_pinned()


def test_questions_for_the_driver():
    free, total = torch.cuda.mem_get_info()
    assert 0 < free <= total == torch.cuda.get_device_properties(0).total_memory
    assert torch.cuda.max_memory_allocated() > 0
    assert "Allocated memory" in torch.cuda.memory_summary()
    assert torch.cuda.is_bf16_supported()
    assert torch.accelerator.current_accelerator().type == "cuda"
    assert torch.accelerator.device_count() == 2
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with torch.cuda.nvtx.range("step"):
        assert torch.device(1) == GPU1


def test_what_needs_hardware_is_told_apart(host):
    with pytest.raises(NotImplementedError):
        torch.cuda.ExternalStream(1)
    assert host.log == [("unsupported", "an external CUDA stream is not simulated")]
    with pytest.raises((RuntimeError, AssertionError)) as driver, _cuda.suspended():
        torch.ones(1, device="cuda")
    assert _cuda.reached_real_gpu(driver.value)
    assert not _cuda.reached_real_gpu(RuntimeError("shape mismatch"))
