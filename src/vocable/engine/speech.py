"""What a caller gets back."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from vocable.audio import encode


@dataclass(frozen=True, eq=False, kw_only=True)
class Chunk:
    """A stretch of one segment's audio. A stream's chunks join without a gap or a fade."""

    samples: np.ndarray = field(repr=False)  # float32, mono
    sample_rate: int
    segment: int  # counted from 0
    text: str  # of the whole segment
    tokens: np.ndarray = field(repr=False)  # the speech tokens that are new since the last chunk
    warnings: tuple[str, ...] = ()

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate


class TimedText(NamedTuple):
    text: str
    start_s: float
    end_s: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Speech:
    """Finished audio. Asking again with its `seed` repeats the take."""

    samples: np.ndarray = field(repr=False)  # float32, mono
    sample_rate: int
    tokens: np.ndarray = field(repr=False)
    segments: tuple[TimedText, ...]
    warnings: tuple[str, ...]
    seed: int

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .wav, .flac, .mp3, .opus, .ogg, .aac or .m4a file, whole or not at all."""
        encode.save(path, self.samples, self.sample_rate)


def join(chunks: Sequence[Chunk], seed: int) -> Speech:
    rate, segments, start = chunks[0].sample_rate, [], 0
    for (_, text), group in groupby(chunks, lambda chunk: (chunk.segment, chunk.text)):
        end = start + sum(len(chunk.samples) for chunk in group)
        segments.append(TimedText(text, start / rate, end / rate))
        start = end
    pieces = [chunk.samples for chunk in chunks]
    return Speech(
        samples=pieces[0] if len(pieces) == 1 else np.concatenate(pieces),
        sample_rate=rate,
        tokens=np.concatenate([chunk.tokens for chunk in chunks]),
        segments=tuple(segments),
        warnings=tuple(warning for chunk in chunks for warning in chunk.warnings),
        seed=seed,
    )
