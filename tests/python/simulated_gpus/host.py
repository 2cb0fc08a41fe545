"""A pytest plugin that gives each check two fresh simulated GPUs, and a log of where it blocks."""

import pytest
import torch

from hangfuzz import _cuda
from hangfuzz._rank import Driver, current

torch.set_num_threads(1)
_cuda.install(2)


class Host(_cuda.Listener, Driver):
    def __init__(self):
        self.log = []
        self.notes = set()
        self.in_flight = {}

    def block_on_stream(self, device, stream):
        self.log.append(("stream", device, stream))
        self.complete()

    def block_on_device(self, device):
        self.log.append(("device", device))

    def record_event(self, device, stream):
        return device, stream

    def wait_event(self, device, stream, mark):
        self.log.append(("wait", stream, mark))

    def block_on_event(self, mark):
        self.log.append(("event", mark))

    def await_arrival(self, arrival):
        self.log.append(("arrival",))
        arrival.deliver([self.in_flight.pop(arrival)])

    def note(self, text):
        self.notes.add(text)

    def unsupported(self, cause):
        self.log.append(("unsupported", cause))
        super().unsupported(cause)

    def withhold(self, tensor):
        """Plays a collective that will produce the values which the tensor has now."""
        with _cuda.suspended():
            value = tensor.detach().clone()
            tensor.data.fill_(-77)
        self.in_flight[_cuda.expect([tensor])] = value
        return tensor

    def complete(self):
        while self.in_flight:
            arrival, value = self.in_flight.popitem()
            arrival.deliver([value])


@pytest.fixture(autouse=True)
def host():
    listener = Host()
    _cuda.start(listener)
    current().drive_by(listener)
    yield listener
    listener.complete()
