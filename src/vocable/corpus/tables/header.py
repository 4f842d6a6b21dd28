"""Finding the header of a CSV or TSV file, and with it the separator."""

import csv
import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from vocable.corpus.tables.columns import Fault, count_known

_TOP = 20  # lines among which a header is expected
_SEPARATORS = "\t,;|"
_ASIDE = re.compile(r'\s*"?(?:#|//|sep=)')


class Header(NamedTuple):
    number: int
    line: str
    separator: str
    names: list[str]


def split_header(number: int, line: str, usual: str) -> Header:
    """The line, cut at the separator that gives the most known names."""
    line = line.strip("\n")
    options = [
        Header(number, line, mark, _names(line[:10_000], mark)) for mark in usual + _SEPARATORS
    ]
    return max(options, key=lambda header: (count_known(header.names), len(header.names)))


def find_header(lines: Iterable[tuple[int, str]], usual: str) -> Header:
    """If no line has a known name, the first one, so that a message can list its names."""
    top = [split_header(number, line, usual) for number, line in islice(lines, _TOP)]
    top = [header for header in top if any(header.names)]
    if not top:
        raise Fault("it is empty")
    for place, header in enumerate(top):
        if _is_header(header, top[place + 1 :]):
            for above in top[:place]:
                if not _is_title(above, header, top[place - 1]):
                    raise Fault(
                        f"line {above.number} looks like a row, but the header is on line"
                        f" {header.number}. Put the header first, or '#' before a title"
                    )
            return header
    return next((header for header in top if not _ASIDE.match(header.line)), top[0])


def _is_header(header: Header, below: list[Header]) -> bool:
    known = count_known(header.names)
    if known == 1 and _num_filled(header.names) == 1 and below:  # perhaps a title, such as "Text"
        return all(count_known(line.names) < 2 for line in below)
    return known > 0


def _is_title(above: Header, header: Header, last: Header) -> bool:
    """Whether a line above the header cannot be a row."""
    if _ASIDE.match(above.line):
        return True
    if (width := _num_filled(header.names)) == 1:
        return header.number > last.number + 1
    cells = _names(above.line, header.separator)
    return len(cells) < width or _num_filled(cells) < 2


def _names(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _num_filled(cells: list[str]) -> int:
    return sum(map(bool, cells))
