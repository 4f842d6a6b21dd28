"""The processes that train together."""

import logging
import os
import socket
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from vocable.devices import on_device
from vocable.errors import InputError, VocableError
from vocable.jobs.team import meet, rank_and_size

Value = TypeVar("Value")

_PATIENCE = timedelta(hours=1)  # NCCL's own ten minutes can pass while the leader saves
_LEADER_FIRST_S = 10
_NO_CARD = b"cpu"


@contextmanager
def leader_first() -> Iterator[None]:
    """Delay an error in all but the leader. All meet the same ones, and one report is enough."""
    try:
        yield
    except VocableError:
        time.sleep(_LEADER_FIRST_S if rank_and_size()[0] else 0)
        raise


@contextmanager
def _leaving_group() -> Iterator[None]:
    """Ends gloo's threads after an error: one that frees a tensor as Python exits aborts it.

    NCCL's group is left, as ending it could wait for the other workers.
    """
    is_callers = distributed.is_initialized()
    try:
        yield
    finally:
        if not is_callers and distributed.is_initialized() and distributed.get_backend() == "gloo":
            distributed.destroy_process_group()


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Around all that a worker does. The caller's random numbers and card are left as they were."""
    cards = [device] if device.type == "cuda" else []
    with (
        _leaving_group(),  # last, or the leader would report a lost worker before it says why
        leader_first(),
        on_device("Lower --max-duration, and raise --accumulate to match."),
        torch.random.fork_rng(cards),
        torch.cuda.device(device if cards else -1),
    ):
        yield


@contextmanager
def warning_from_leader_only() -> Iterator[None]:
    """For warnings that every worker would give."""

    def is_leader(_record: logging.LogRecord) -> bool:
        return not rank_and_size()[0]

    (logger := logging.getLogger("vocable")).addFilter(is_leader)
    try:
        yield
    finally:
        logger.removeFilter(is_leader)


@contextmanager
def process_group(device: torch.device) -> Iterator[distributed.Store | None]:
    """Joins torchrun's other workers, unless there are none or the caller has done so."""
    if rank_and_size()[1] == 1 or distributed.is_initialized():
        yield None
        return
    # An optimizer imports this later, and its default arguments would then keep the group alive.
    import_module("torch.distributed.nn.functional")
    store, rank, size = meet()
    # torchrun keeps its store when it restarts workers.
    store = distributed.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), store)
    try:
        store.set(f"card/{rank}", _card(device))
        check_cards([store.get(f"card/{other}") for other in range(size)])
        has_nccl = device.type == "cuda" and distributed.is_nccl_available()  # Windows has none
        distributed.init_process_group(
            "nccl" if has_nccl else "gloo",
            store=store,
            rank=rank,
            world_size=size,
            timeout=_PATIENCE,
        )
        yield store
        distributed.barrier(device_ids=[device.index] if has_nccl else None)
        distributed.destroy_process_group()
    except RuntimeError as error:
        if not (isinstance(error, distributed.DistError) or "gloo" in str(error)):
            raise
        reason = str(error).partition("\n")[0]
        raise VocableError(f"Worker {rank} has lost the others: {reason}") from error


def check_launcher(store: distributed.Store | None) -> None:
    """Workers outlive one that was killed, and would train on unseen. Its store dies with it."""
    if store is not None:
        try:
            store.check(["card/0"])
        except distributed.DistError as error:
            raise VocableError("Training has stopped, as its launcher is gone.") from error


def check_cards(cards: list[bytes]) -> None:
    """NCCL refuses a shared GPU obscurely, and would wait for ever for a worker on a CPU."""
    if 0 < len(set(cards) - {_NO_CARD}) < len(cards):
        raise InputError("Workers that train together need a GPU each, or must all use the cpu.")


def check_agreed(facts: Mapping[str, Any]) -> None:
    """Workers that differ would hang, or train different weights unnoticed."""
    if (size := rank_and_size()[1]) == 1:
        return
    found: list[Any] = [None] * size
    distributed.all_gather_object(found, dict(facts))
    for rank, own in enumerate(found):
        if names := [name for name in own if own[name] != found[0][name]]:
            raise InputError(
                f"Workers 0 and {rank} differ in their {names[0]}. All need the same command and "
                "input, and an output folder that they share."
            )


def from_leader(value: Value) -> Value:
    held = [value]
    if rank_and_size()[1] > 1:
        distributed.broadcast_object_list(held)
    return held[0]


def copy_from_leader(tensors: Iterable[torch.Tensor]) -> None:
    if rank_and_size()[1] > 1:
        for tensor in tensors:
            distributed.broadcast(tensor, 0)


def add_up(tensor: torch.Tensor) -> torch.Tensor:
    if rank_and_size()[1] > 1:
        distributed.all_reduce(tensor)
    return tensor


def _card(device: torch.device) -> str:
    if device.type != "cuda":
        return _NO_CARD.decode()
    return f"{socket.gethostname()} {torch.cuda.get_device_properties(device).uuid}"
