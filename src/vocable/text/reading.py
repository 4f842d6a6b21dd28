"""How a text is to be read, and what comes of it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

LexiconSource = Mapping[str, str] | str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Reading:
    language: str | None = None  # None: each sentence's own script decides
    voice_language: str = "en"  # for a text without any letters
    lexicon: LexiconSource | None = None
    normalize: bool = True


class Passage(NamedTuple):
    """What the model says in one go. One without text stands for its pause alone."""

    text: str
    written: str  # the same words as the user wrote them, for subtitles
    language: str
    pause_s: float  # of silence before it
