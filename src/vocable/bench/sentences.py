"""English sentences of an exact number of tokens, put together from packaged phrases."""

import json
from collections import deque
from collections.abc import Callable
from functools import cache
from pathlib import Path
from random import Random

from vocable.errors import ModelError

_FILE = Path(__file__).parents[1] / "data/workload-phrases.json"
_NUM_DISTINCT = 1024  # a text and a transcript for each row
_MAX_DRAFTS = 10_000


class Sentences:
    """A source of sentences, which gives the same ones in every process and repeats none soon.

    They have no commas, at which a text that arrives in pieces would be cut in two.
    """

    def __init__(self, count_tokens: Callable[[str], int]) -> None:
        self._count_tokens, self._count_phrase = count_tokens, cache(count_tokens)
        self._phrases: dict[str, list[str]] = json.loads(_FILE.read_text(encoding="utf-8"))
        self._random, self._recent = Random(0), deque[str](maxlen=_NUM_DISTINCT)

    def draw(self, num_tokens: int) -> str:
        for _ in range(_MAX_DRAFTS):
            text = self._draft(num_tokens)
            if text and self._count_tokens(text) == num_tokens and text not in self._recent:
                self._recent.append(text)
                return text
        raise ModelError("This model's tokenizer cannot make the workload's texts.")

    def _draft(self, num_tokens: int) -> str | None:
        """Clauses until the phrases' tokens add up to that many, or None if they overshoot."""
        subject, *rest = self._clause()
        parts = [subject[1].upper() + subject[2:], *rest, "."]
        while (count := sum(map(self._count_phrase, parts))) < num_tokens:
            parts[-1:] = self._pick("links"), *self._clause(), "."
        return "".join(parts) if count == num_tokens else None

    def _clause(self) -> list[str]:
        kinds = ["subjects", "predicates"] + ["times"] * (self._random.random() < 0.5)
        return [f" {self._pick(kind)}" for kind in kinds]

    def _pick(self, kind: str) -> str:
        return self._random.choice(self._phrases[kind])
