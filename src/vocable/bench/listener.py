"""Timing a stream as someone who plays it would."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from vocable.engine.speech import Chunk

FIRST_CHUNK_S = 0.4


class Heard(NamedTuple):
    first_audio_s: float  # until FIRST_CHUNK_S of audio had arrived; playback starts then
    duration_s: float
    ran_dry: bool


def listen(
    start: Callable[[], Iterable[Chunk]], clock: Callable[[], float] = time.perf_counter
) -> Heard:
    asked_at, started_at, duration_s, ran_dry = clock(), None, 0.0, False
    for chunk in start():
        now = clock()
        ran_dry |= started_at is not None and now > started_at + duration_s
        duration_s += chunk.duration_s
        if started_at is None and duration_s >= FIRST_CHUNK_S:
            started_at = now
    return Heard((clock() if started_at is None else started_at) - asked_at, duration_s, ran_dry)
