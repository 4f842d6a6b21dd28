"""Gathering text that arrives in pieces into stretches that can be spoken."""

import re

from vocable.text.clean import without_markers
from vocable.text.reading import Passage, Reading
from vocable.text.segments import passages

# A Latin mark ends a sentence only once the next word has begun: "3." may go on as "3.14".
_SENTENCE_END = re.compile(r"[.?!;:][\"”’)]*(?=\s)|[。？！；：][\"”’）]*(?=[^\"”’）])|\n\s*\n")
_PAUSE = re.compile(r",(?=\s)|[，、]")
_BLANK = re.compile(r"\s")
_ENOUGH, _TOO_LONG = 12, 300  # characters


class Gatherer:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._held, self._began = reading, "", False

    def add(self, piece: str) -> list[Passage]:
        """The passages that `piece` completes."""
        self._held += piece
        end = _last(_SENTENCE_END, self._held)
        if len(self._held) - end > _TOO_LONG:
            end = max(end, _last(_PAUSE, self._held))
        if len(self._held) - end > _TOO_LONG:
            end = max(end, _last(_BLANK, self._held))
        if len(self._held) - end > _TOO_LONG:
            end = len(self._held)
        if end < _ENOUGH:  # the model says a word or two alone poorly
            return []
        text, self._held = self._held[:end], self._held[end:]
        self._began |= _has_words(text)
        return passages(text, self._reading) if _has_words(text) else []

    def finish(self) -> list[Passage]:
        """What is left. Raises as `passages` does if there was nothing to speak at all."""
        if self._began and not _has_words(self._held):
            return []
        return passages(self._held, self._reading)


def _last(pattern: re.Pattern[str], text: str) -> int:
    return max((match.end() for match in pattern.finditer(text)), default=0)


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, without_markers(text)))
