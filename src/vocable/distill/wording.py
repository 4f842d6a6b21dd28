"""Transcripts as recognisers learn them and are scored on them."""

import re
import unicodedata

from vocable.text.characters import HAN, KANA
from vocable.text.tags import TAG

_QUOTE = re.compile(r"(?<!\w)'|'(?!\w)")
_UNSPACED = re.compile(f"[{HAN}{KANA}ー]")


def plain(text: str) -> str:
    """In lower case, without punctuation, signs or expressive tags."""
    text = unicodedata.normalize("NFKC", TAG.sub(" ", text)).lower().replace("’", "'")
    kept = (c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return " ".join(_QUOTE.sub(" ", "".join(kept)).split())


def words(text: str) -> list[str]:
    """In scripts without spaces, each character is a word."""
    return _UNSPACED.sub(r" \g<0> ", plain(text)).split()
