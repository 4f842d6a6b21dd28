"""The processes that train together."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.distributed as distributed

from vocable.errors import VocableError
from vocable.jobs.team import is_worker, meet

Value = TypeVar("Value")


def rank_and_size() -> tuple[int, int]:
    return (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if is_worker() else (0, 1)


@contextmanager
def together(device: torch.device) -> Iterator[None]:
    """Joins torchrun's other workers, unless there are none or the caller has done so."""
    if rank_and_size()[1] == 1 or distributed.is_initialized():
        yield
        return
    store, rank, size = meet()
    # torchrun keeps its store when it restarts workers.
    store = distributed.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), store)
    try:
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
        yield
        distributed.barrier()
        distributed.destroy_process_group()
    except RuntimeError as error:
        if not (isinstance(error, distributed.DistError) or "gloo" in str(error)):
            raise
        reason = str(error).partition("\n")[0]
        raise VocableError(f"Worker {rank} has lost the others: {reason}") from error


def from_leader(value: Value) -> Value:
    held = [value]
    if rank_and_size()[1] > 1:
        distributed.broadcast_object_list(held)
    return held[0]


def add_up(tensor: torch.Tensor) -> torch.Tensor:
    if rank_and_size()[1] > 1:
        distributed.all_reduce(tensor)
    return tensor
