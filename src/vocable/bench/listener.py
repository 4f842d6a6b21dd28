"""Timing a stream as someone who plays it would."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from vocable.engine.speech import Chunk

FIRST_CHUNK_S = 0.4


class Heard(NamedTuple):
    first_audio_s: float  # until playback started
    duration_s: float
    ran_dry: bool


class Listener:
    """Starts to play once `buffer_s` of audio has arrived, and never pauses."""

    def __init__(
        self, asked_at: float, buffer_s: float, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self._asked_at, self._buffer_s, self._clock = asked_at, buffer_s, clock
        self._started_at: float | None = None
        self._duration_s, self._ran_dry = 0.0, False

    def hear(self, chunk_s: float) -> None:
        now = self._clock()
        self._ran_dry |= self._started_at is not None and now > self._started_at + self._duration_s
        self._duration_s += chunk_s
        if self._started_at is None and self._duration_s >= self._buffer_s:
            self._started_at = now

    def finish(self) -> Heard:
        started_at = self._clock() if self._started_at is None else self._started_at
        return Heard(started_at - self._asked_at, self._duration_s, self._ran_dry)


def listen(
    start: Callable[[], Iterable[Chunk]], clock: Callable[[], float] = time.perf_counter
) -> Heard:
    listener = Listener(clock(), FIRST_CHUNK_S, clock)
    for chunk in start():
        listener.hear(chunk.duration_s)
    return listener.finish()
