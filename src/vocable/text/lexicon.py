"""A user's own readings of words and phrases."""

import os
import re
import stat
from collections.abc import Iterable, Mapping
from functools import lru_cache

from vocable.errors import InputError
from vocable.text.characters import LATIN, SOFT
from vocable.text.clean import clean
from vocable.text.lexicon_file import read_entries

_MAX_WRITTEN, _MAX_READING = 100, 300  # characters
_SPACED = f"[{LATIN}0-9\u0370-\u052f]"  # scripts in which an entry must be a whole word
_INSIDE_WORD = re.compile(rf"(?<={_SPACED}){_SPACED}|(?<=\d)[.,]\d|(?<=\d[.,])\d")
_INNER_MARK = re.compile(r"[^\w\s][^!-~]|[^\w -~].")  # where a clause could seem to end


class Lexicon:
    """The longest entry wins. One in small letters matches any case; any other, only its own."""

    def __init__(self, entries: Iterable[tuple[object, object]] = ()) -> None:
        self._readings: dict[str, str] = {}
        for entry in entries:
            written, reading = _checked(*entry)
            if self._readings.setdefault(written, reading) != reading:
                raise InputError(f"The lexicon has two readings of {written!r}: keep one.")
        lengths: dict[str, set[int]] = {}
        for written in self._readings:
            for first in (written[0], written[0].upper()[0]):
                lengths.setdefault(first, set()).add(len(written))
        self._lengths = {first: sorted(some, reverse=True) for first, some in lengths.items()}
        self._firsts = re.compile(f"[{re.escape(''.join(lengths))}]" if lengths else "(?!)")
        self._punctuated = [key.lower() for key in self._readings if _INNER_MARK.search(key)]

    def pairs(self) -> list[tuple[str, str]]:
        return sorted(self._readings.items())

    def find(self, text: str) -> list[tuple[int, int, str]]:
        """The start, end and reading of each entry in `text`."""
        if not self._readings:
            return []
        text, found, done = text.replace("’", "'"), [], 0
        for first in self._firsts.finditer(text):
            start = first.start()
            if start < done or _INSIDE_WORD.match(text, start):
                continue
            for length in self._lengths[first[0]]:
                written, end = text[start : start + length], start + length
                reading = self._readings.get(written) or self._readings.get(written.lower())
                if reading and end <= len(text) and not _INSIDE_WORD.match(text, end):
                    found.append((start, end, reading))
                    done = end
                    break
        return found

    def allows_cut(self, text: str, place: int) -> bool | None:
        """Whether no entry runs across the mark before `place`. None if more text must tell."""
        if not self._punctuated:
            return True
        text = text.replace(SOFT, " ").replace("’", "'")
        before, after = text[:place].lower(), text[place:].lower()
        rests = [
            key[at + 1 :]
            for key in self._punctuated
            if before[-1] in key
            for at in range(len(key) - 1)
            if before.endswith(key[: at + 1])
        ]
        if any(after.startswith(rest) for rest in rests):
            return False
        return None if any(rest.startswith(after) for rest in rests) else True


LexiconSource = Mapping[str, str] | str | os.PathLike[str] | Lexicon


def _checked(written: object, reading: object) -> tuple[str, str]:
    if not (isinstance(written, str) and isinstance(reading, str)):
        raise InputError(f"The lexicon's entry {written!r:.60} and its reading must be strings.")
    key, value = clean(written).replace("’", "'"), clean(reading)
    if not (key and value):
        raise InputError(f"The lexicon's entry {written!r:.60} needs both a word and a reading.")
    if len(key) > _MAX_WRITTEN or len(value) > _MAX_READING:
        raise InputError(
            f"The lexicon's entry {written!r:.60} is too long: the limits are {_MAX_WRITTEN}"
            f" characters, and {_MAX_READING} for its reading."
        )
    return key, value


def load_lexicon(source: LexiconSource | None) -> Lexicon:
    """The same entries, or a file that has not changed, are prepared only once."""
    if source is None:
        return _from_entries(())
    if isinstance(source, Lexicon):
        return source
    if isinstance(source, Mapping):
        try:
            return _from_entries(tuple(source.items()))
        except TypeError:  # a reading that cannot be hashed, which the check will name
            return Lexicon(source.items())
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A lexicon is a mapping or a file's path, not {type(source).__name__}.")
    path = os.fspath(source)
    if "\0" in path:
        raise InputError(f"Cannot read the lexicon {path!r}: that is not a valid path.")
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return Lexicon(read_entries(path))
        return _from_file(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    except OSError as error:
        raise InputError(f"Cannot read the lexicon {path!r}: {error.strerror}.") from error


@lru_cache(maxsize=32)
def _from_entries(entries: tuple[tuple[str, str], ...]) -> Lexicon:
    return Lexicon(entries)


@lru_cache(maxsize=32)
def _from_file(path: str, version: tuple[int, int, int]) -> Lexicon:
    return Lexicon(read_entries(path))
