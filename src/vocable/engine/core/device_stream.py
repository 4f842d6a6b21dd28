"""A queue of work on the device, whose results come back without anyone waiting for them."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

Label = TypeVar("Label")


class _Transfer(NamedTuple):
    """A result on its way to the host."""

    host: Tensor
    events: tuple[torch.cuda.Event, torch.cuda.Event] | None  # before and after the work
    host_s: float


class DeviceStream(Generic[Label]):
    """A CUDA stream. On other devices, work is simply done when it is asked for."""

    def __init__(self, device: torch.device, *, urgent: bool) -> None:
        is_cuda = device.type == "cuda"
        self._stream = torch.cuda.Stream(device, priority=-1 if urgent else 0) if is_cuda else None
        self._transfers: deque[tuple[_Transfer, Label]] = deque()
        self._entered_at = 0.0
        self._began: torch.cuda.Event

    def __len__(self) -> int:
        return len(self._transfers)

    @contextmanager
    def entered(self) -> Iterator[None]:
        self._entered_at = time.monotonic()
        with torch.inference_mode():
            if self._stream is None:
                yield
            else:
                with torch.cuda.device(self._stream.device), torch.cuda.stream(self._stream):
                    self._began = _mark(self._stream)
                    yield

    def wait(self) -> None:
        if self._stream is not None:
            self._stream.synchronize()

    def send_back(self, tensor: Tensor, label: Label) -> None:
        """Call this inside `entered`."""
        if self._stream is None:
            host, events = tensor.cpu(), None
        else:
            host = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
            host.copy_(tensor, non_blocking=True)
            events = self._began, _mark(self._stream)
        self._transfers.append(
            (_Transfer(host, events, time.monotonic() - self._entered_at), label)
        )

    def arrivals(self) -> Iterator[tuple[np.ndarray, Label, float]]:
        """What has come back, with the seconds for which it occupied the stream."""
        while self._transfers:
            (host, events, duration_s), label = self._transfers[0]
            if events:
                began, done = events
                if not done.query():
                    return
                # By the host's clock, the second of two results seen together took no time.
                duration_s = began.elapsed_time(done) / 1000
            self._transfers.popleft()
            yield host.numpy(), label, duration_s


def _mark(stream: torch.cuda.Stream) -> torch.cuda.Event:
    event = torch.cuda.Event(enable_timing=True)
    event.record(stream)
    return event
