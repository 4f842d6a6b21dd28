"""Gathering text that arrives in pieces into stretches that can be spoken."""

import re

from vocable.text.clean import without_markers

# A Latin mark ends a sentence only once the next word has begun: "3." may go on as "3.14".
_SENTENCE_END = re.compile(r"[.?!;:][\"”’)]*(?=\s)|[。？！；：][\"”’）]*(?=[^\"”’）])|\n\s*\n")
_PAUSE = re.compile(r",(?=\s)|[，、]")
_BLANK = re.compile(r"\s")
_ENOUGH, _TOO_LONG = 12, 300  # characters


class Gatherer:
    def __init__(self) -> None:
        self._held = ""

    def add(self, piece: str) -> list[str]:
        """The stretches that `piece` completes."""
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
        return [text] if _has_words(text) else []

    def rest(self) -> str:
        return self._held if _has_words(self._held) else ""


def _last(pattern: re.Pattern[str], text: str) -> int:
    return max((match.end() for match in pattern.finditer(text)), default=0)


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, without_markers(text)))
