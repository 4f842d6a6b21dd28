"""From the text that a user wrote to the passages that are spoken."""

from vocable.errors import InputError
from vocable.text.clean import clean, is_chinese, without_markers
from vocable.text.reading import Passage, Reading
from vocable.text.split import split


def language_of(text: str) -> str:
    return "zh" if is_chinese(text) else "en"


def spoken(text: str, reading: Reading) -> str:
    """A short text as it is said, uncut and with no stop added. It may be empty."""
    return clean(text)


def passages(text: str, reading: Reading) -> list[Passage]:
    """Normalise `text` and cut it into one or more passages."""
    if not text.strip():
        raise InputError("The text is empty.")
    pieces = split(clean(text), lambda part: len(part) // 4)
    if not pieces:
        raise InputError("The text has nothing to speak: it needs a word or a number.")
    return [Passage(p.strip(), p.strip(), language_of(p), 0.0) for p in pieces]


def verbatim(text: str) -> Passage:
    """All of `text`, untouched but for the model's internal markers."""
    if not (kept := without_markers(text)):
        raise InputError("The text is empty.")
    return Passage(kept, kept, language_of(kept), 0.0)
