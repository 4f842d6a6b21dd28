"""The published workload: 512 requests of fixed sizes, each with a sentence of its own."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vocable.bench.sentences import Sentences
from vocable.engine.request import Request, Sampling
from vocable.models.constants import (
    FRAMES_PER_TOKEN,
    NUM_CODES,
    NUM_MELS,
    SPEAKER_WIDTH,
    TOKENS_PER_S,
)
from vocable.models.voice.features import VoiceFeatures
from vocable.voices.voice import Voice

Figures = dict[str, Any]  # what a benchmark reports, by the names in its JSON

NUM_SAVED_VOICES = 16
ONE_CLIENT_ROWS = 32
CLIP_RATE = 24_000
_FILE = Path(__file__).parents[1] / "data/workload.jsonl"


class Row(NamedTuple):
    """The token counts of one request."""

    id: int
    prompt_text_tokens: int
    text_tokens: int
    prompt_speech_tokens: int
    speech_tokens: int

    @property
    def sampling(self) -> Sampling:
        """The real sampler runs, with the stop tokens barred until the row's length."""
        return Sampling(min_tokens=self.speech_tokens, max_tokens=self.speech_tokens)


def read_rows() -> list[Row]:
    return [Row(**json.loads(line)) for line in _FILE.read_text(encoding="utf-8").splitlines()]


def duration_s(rows: list[Row]) -> float:
    return sum(row.speech_tokens for row in rows) / TOKENS_PER_S


class Workload:
    """The rows, and a maker of the texts, voices and requests that fit them on one engine."""

    def __init__(self, count_tokens: Callable[[str], int], words: bool = False) -> None:
        self._words = words
        self.text = Sentences(count_tokens).draw  # a new one each time, of so many tokens
        self._random = np.random.default_rng(0)
        self.rows = read_rows()
        self.texts = [self.text(row.text_tokens) for row in self.rows]
        self.saved = [self.voice(row, f"row-{row.id}") for row in self.rows[:NUM_SAVED_VOICES]]

    def voice(self, row: Row, name: str | None = None) -> Voice:
        """A voice that the engine has not cached, with its features ready."""
        count, random = row.prompt_speech_tokens, self._random
        features = VoiceFeatures(
            random.integers(NUM_CODES, size=count, dtype=np.int32),
            random.normal(-4, 1, (FRAMES_PER_TOKEN * count, NUM_MELS)).astype(np.float32),
            random.normal(size=SPEAKER_WIDTH).astype(np.float32),
        )
        transcript, key = self.text(row.prompt_text_tokens), random.bytes(16).hex()
        return Voice(transcript=transcript, name=name, _key=key, _source=features)

    def long_voice(self, name: str | None = None) -> Voice:
        """With a prompt of 10 s, whose text has a sixth as many tokens, as in the rows."""
        count = 10 * TOKENS_PER_S
        return self.voice(Row(0, round(count / 6), 0, count, 0), name)

    def clip(self, clip_s: float) -> np.ndarray:
        """Noise at `CLIP_RATE`."""
        return self._random.normal(0, 0.1, round(clip_s * CLIP_RATE)).astype(np.float32)

    def request(self, row: Row, voice: Voice) -> Request:
        text, length = self.texts[row.id], row.sampling
        return Request(text, voice, seed=row.id, sampling=length, retries=0, words=self._words)

    def in_new_voices(self, rows: list[Row]) -> list[Request]:
        return [self.request(row, self.voice(row)) for row in rows]

    def in_saved_voices(self, rows: list[Row]) -> list[Request]:
        return [self.request(row, self.saved[row.id % len(self.saved)]) for row in rows]
