"""Turning a job's speech into the bytes of its files. Nothing here imports torch."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

import numpy as np

from vocable.audio.encode import to_bytes
from vocable.audio.resample import resample
from vocable.errors import VocableError
from vocable.jobs.readers import Readers
from vocable.models.constants import SAMPLE_RATE

_MOST = 8  # at once. One core encodes Opus, the slowest, at about 250 times real time

# From samples [n] and their rate to a function that waits for the file's bytes.
Encode = Callable[[np.ndarray, int], Callable[[], bytes]]


class _Encoders(Readers[[np.ndarray, int, int, str], bytes]):
    """The processes that encode. FFmpeg hands over the interpreter's lock for every packet."""

    def _death(self) -> VocableError:
        return VocableError(
            "A process that encodes audio died twice, perhaps for lack of memory. "
            "What is finished is kept, and the same command will go on from there."
        )


@contextmanager
def encoding(format: str, sample_rate: int, num_rows: int) -> Iterator[Encode]:
    """What was started in the block is finished at its end, and can be read afterwards."""
    # The model's own WAV costs no more to make than to send, and tokens have no files.
    if format == "tokens" or (format, sample_rate) == ("wav", SAMPLE_RATE):
        yield lambda samples, rate: partial(_encode, samples, rate, sample_rate, format)
        return
    with (
        closing(_Encoders(_encode, _MOST, num_rows)) as encode,
        ThreadPoolExecutor(_MOST, "vocable-encoder") as pool,
    ):
        yield lambda samples, rate: pool.submit(encode, samples, rate, sample_rate, format).result


def giving_way(encode: Encode, wait: Callable[[], None]) -> Encode:
    """The same, but both of its halves `wait` first.

    Writing a file takes the interpreter's lock dozens of times. A few threads that do so would
    stretch a launch on the GPU tenfold.
    """

    def start(samples: np.ndarray, rate: int) -> Callable[[], bytes]:
        wait()
        finish = encode(samples, rate)

        def content() -> bytes:
            wait()
            return finish()

        return content

    return start


def _encode(samples: np.ndarray, from_rate: int, to_rate: int, format: str) -> bytes:
    return to_bytes(resample(samples, from_rate, to_rate), to_rate, format)
