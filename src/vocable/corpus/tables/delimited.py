"""CSV and TSV, read so strictly that no cell can slip into another column or row."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

from vocable.corpus.rows import Row
from vocable.corpus.tables.columns import Fault, required_layout
from vocable.corpus.tables.header import find_header
from vocable.corpus.tables.parts import Origin, Reader
from vocable.corpus.tables.text_file import TextFile

Record = tuple[int, list[str]]

_QUOTED = re.compile(r' *"((?:[^"]|"")*+)" *')
_QUOTING = 'Put double quotes around the whole cell, and write each quote inside it as ""'


class DelimitedFile(TextFile):
    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        usual = "\t" if ".tsv" in origin.name.lower() else ","
        self._header = header = find_header(self.lines(), usual)
        self._layout = required_layout(header.names, origin.needs)
        self._is_spaced = f"{header.separator} " in header.line
        # Tabs and bars are chosen so as to need no quotes, unless the header shows otherwise.
        self._is_quoted = header.separator in ",;" or '"' in header.line

    def reader(self, with_audio: bool) -> Reader:
        make = self.maker(self._layout, self._header.names, with_audio)

        def read(record: Record, index: int) -> Row:
            return make(record[1], index, f"line {record[0]}{self.origin.label}")

        return read

    def records(self) -> Iterator[Record]:
        names = self._header.names
        named = max(place for place, name in enumerate(names, 1) if name)
        width = 0  # the first row's: every row may end in a separator, but not just some
        with self.open() as file:
            for _ in islice(file, self._header.number):
                pass
            for record in self._quoted(file) if self._is_quoted else self._bare(file):
                number, cells = record
                if not (cells and cells[0].strip()) and not "".join(cells).strip():
                    continue
                if len(cells) != width or (width > named and "".join(cells[named:]).strip()):
                    if width or len(cells) < named or "".join(cells[named:]).strip():
                        raise self._miscount(number, len(cells), named, width)
                    width = len(cells)
                if named > 1 and cells[0].strip("\ufeff ") == names[0] and self._is_header(cells):
                    continue  # files were joined
                yield record

    def _is_header(self, cells: list[str]) -> bool:
        return [cell.strip("\ufeff ") for cell in cells[: len(self._header.names)]] == (
            self._header.names
        )

    def _quoted(self, file: TextIO) -> Iterator[Record]:
        header = self._header
        rows = csv.reader(
            file, delimiter=header.separator, skipinitialspace=self._is_spaced, strict=True
        )
        end = header.number
        try:
            for cells in rows:
                number, end = end + 1, header.number + rows.line_num
                if end > number and self._hides_rows(cells):
                    raise Fault(
                        f"line {number} opens a quote that runs to line {end}, over what look like"
                        f" other rows. {_QUOTING}; for texts of several lines, use JSON Lines"
                    )
                yield number, cells
        except csv.Error as error:
            if "field limit" in str(error):
                raise Fault(
                    f"line {end + 1} has an unclosed quote, or a cell of over"
                    f" {csv.field_size_limit():,} characters. Close the quote, or use JSON Lines"
                ) from error
            raise Fault(
                f"line {end + 1} has a quote that is not closed at the end of its cell. {_QUOTING}"
            ) from error

    def _hides_rows(self, cells: list[str]) -> bool:
        """Whether each line of a row would be a row by itself, were it not for two stray quotes."""
        mark = self._header.separator
        lines = [line for line in mark.join(cells).split("\n") if line.strip()]
        if any(line.count(mark) < len(cells) - 1 for line in lines):
            return False
        # In prose a space follows a comma.
        return len(lines) > 1 and (
            self._is_spaced
            or len(cells) == 1
            or all(line.count(mark) > line.count(f"{mark} ") for line in lines)
        )

    def _bare(self, file: TextIO) -> Iterator[Record]:
        mark = self._header.separator
        texts = {self._layout.get("text"), self._layout.get("prompt_text")}
        for number, line in enumerate(file, self._header.number + 1):
            cells = line.rstrip("\n").split(mark)
            if self._is_spaced:
                cells = [cell.strip() for cell in cells]
            if '"' in line:
                cells = [_unquoted(cell, place in texts) for place, cell in enumerate(cells)]
            yield number, cells

    def _miscount(self, number: int, count: int, named: int, width: int) -> Fault:
        mark = "a tab" if self._header.separator == "\t" else repr(self._header.separator)
        if count < named:
            advice = f"Keep each row on one line, with {mark} even before an empty cell"
        elif self._is_quoted:
            advice = f"Put double quotes around a text that contains {mark}"
        else:
            advice = f"Remove {mark} from within its text, or use JSON Lines"
        other = f"the first row has {width}" if width > named else f"the header names {named}"
        return Fault(f"line {number} has {count} cell{'s' * (count > 1)}, but {other}. {advice}")


def _unquoted(cell: str, is_text: bool) -> str:
    """A text keeps its quotes, unless doubled ones show that a program put them there."""
    quoted = _QUOTED.fullmatch(cell)
    if not quoted or (is_text and quoted[1] and '""' not in quoted[1]):
        return cell
    return quoted[1].replace('""', '"')
