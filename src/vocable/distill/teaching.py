"""Running the teacher over utterances, while the next ones are read."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from importlib.util import find_spec

import torch

from vocable.distill.utterances import RATE, Heard, Utterance, hear_all
from vocable.errors import InputError, ModelError
from vocable.models.teacher import Teacher

Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]
Batch = tuple[list[tuple[Utterance, Heard]], list[tuple[Utterance, InputError]]]

_USUAL_S = 10  # of an utterance


def no_progress(_activity: str, _total: float) -> AbstractContextManager[Callable[[float], None]]:
    return nullcontext(lambda _: None)


def require_extra() -> None:
    if not (find_spec("h5py") and find_spec("jiwer")):
        raise InputError("Distillation needs an extra: pip install 'vocable[distill]'")


def batches(
    teacher: Teacher, utterances: Iterable[Utterance], most: int
) -> Generator[Batch, None, None]:
    """What was heard, and what could not be. About `most` utterances are held at once."""
    most = max(1, most // 3)
    batch: Batch = [], []
    held_s, depth = 0.0, min(most, 1 + int(teacher.batch_s / _USUAL_S))
    with closing(hear_all(utterances, depth)) as found:
        for utterance, heard in found:
            if isinstance(heard, InputError):
                batch[1].append((utterance, heard))
            else:
                batch[0].append((utterance, heard))
                held_s += len(heard.wave) / RATE
            if held_s >= teacher.batch_s or len(batch[0]) + len(batch[1]) >= most:
                yield batch
                batch, held_s = ([], []), 0.0
    if any(batch):
        yield batch


@contextmanager
def on_device() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise ModelError("The device is out of memory. Is another program using it?") from None
