"""From the text that a user wrote to the pieces that are spoken."""

from collections.abc import Callable

from vocable.errors import InputError
from vocable.text.clean import clean
from vocable.text.split import split


def segments(text: str, count_tokens: Callable[[str], int]) -> list[str]:
    """Clean `text` and cut it into one or more pieces, each to be spoken on its own."""
    if not text.strip():
        raise InputError("The text is empty.")
    pieces = split(clean(text), count_tokens)
    if not pieces:
        raise InputError("The text has nothing to speak: it needs a word or a number.")
    return pieces
