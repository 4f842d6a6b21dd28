"""What the text formats share."""

import gzip
from collections.abc import Iterator, Sequence
from typing import TextIO

from vocable.corpus.tables.cells import RowMaker, row_maker
from vocable.corpus.tables.columns import Layout
from vocable.corpus.tables.parts import Origin, RecordPart


class TextFile(RecordPart):
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        with self.open() as file:
            if "\0" in file.read(2):  # UTF-16 without its mark passes for UTF-8
                raise UnicodeError

    def maker(self, layout: Layout, names: Sequence[str], with_audio: bool) -> RowMaker:
        return row_maker(layout, names, self.origin.folder if with_audio else None)

    def open(self) -> TextIO:
        return _open(self.origin.path)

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
