"""What the text formats share."""

import gzip
import os
from collections.abc import Iterator
from typing import TextIO

from vocable.corpus.tables.columns import Needs
from vocable.corpus.tables.parts import RecordPart


class TextFile(RecordPart):
    def __init__(self, name: str, needs: Needs, label: str = "") -> None:
        """`label` ends each row's place, to tell the files of one table apart."""
        self.name, self.needs, self.label = name, needs, label
        self._path = os.path.join(os.getcwd(), name)
        self.folder = os.path.dirname(self._path)
        with self.open() as file:
            if "\0" in file.read(4096):  # valid UTF-8, but never text
                raise UnicodeError

    def open(self) -> TextIO:
        return _open(self._path)

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, with their numbers and their line breaks."""
        with self.open() as file:
            for record in enumerate(file, 1):
                if not record[1].isspace():
                    yield record


def first_line(path: str) -> str:
    with _open(path) as file:
        return next(filter(None, map(str.strip, file)), "")


def _open(path: str) -> TextIO:
    if path.lower().endswith(".gz"):
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return open(path, encoding="utf-8-sig")
