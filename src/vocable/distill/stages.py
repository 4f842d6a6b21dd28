"""What every stage of distillation needs."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec

import torch

from vocable.errors import InputError, ModelError

Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]


def no_progress(_activity: str, _total: float) -> AbstractContextManager[Callable[[float], None]]:
    return nullcontext(lambda _: None)


def note(message: str) -> None:
    logging.getLogger("vocable.distill").info(message)


def warn(message: str) -> None:
    logging.getLogger("vocable").warning(message)


def require_extra() -> None:
    if not all(map(find_spec, ("h5py", "jiwer", "tensorboard"))):
        raise InputError("Distillation needs an extra: pip install 'vocable[distill]'")


@contextmanager
def on_device(advice: str = "Is another program using it?") -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise ModelError(f"The device is out of memory. {advice}") from None
