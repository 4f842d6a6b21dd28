"""Reading a lexicon as editors and spreadsheets save it."""

import csv
import json
import re
from pathlib import Path

from vocable.errors import InputError
from vocable.text.lexicon_header import (
    Row,
    check_first_entry,
    check_title,
    filled,
    find_header,
    named_columns,
)

_TOP = 12  # lines among which a header is expected
_SEPARATORS = "\t=|;,:，；："  # of two that fit as well, the earlier wins
_SKIPPED = re.compile(r'\s*(?:#|//|```|sep=.\s*$|[\s,;|:="-]*$)')
_ASIDE = re.compile(r"^[ \t]*(?:#|//|```).*", re.MULTILINE)
_OPEN_QUOTE = re.compile(r'(?:^|[\t=|;,:]) *"[^"]*$')
_COMMENT = re.compile(r'\s+#\s[^"]*$')
_ARROW = re.compile(r"=>|->|→|＝")
_QUOTED = re.compile(r"'(.+)'|“(.+)”|‘(.+)’")


def read_entries(path: str) -> list[tuple[object, object]]:
    """Each written form with its reading."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        if "\0" in text:  # valid UTF-8, but never text
            raise UnicodeError
        bare = _ASIDE.sub("", text)
        entries = _from_json(bare) if re.match(r"\s*(?:{|\[\s*[\[{])", bare) else _from_table(text)
        if not entries:
            raise ValueError("it has no entries")
    except UnicodeError as error:
        reason = "it is not UTF-8 text. Save it as UTF-8"
        raise InputError(f"Cannot read the lexicon {path!r}: {reason}.") from error
    except (ValueError, csv.Error, RecursionError) as error:
        raise InputError(f"Cannot read the lexicon {path!r}: {error}.") from error
    return entries


def _from_json(text: str) -> list[tuple[object, object]]:
    try:
        data = json.loads(text, object_pairs_hook=tuple)  # a dict would hide a repeated word
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON ({error.msg})") from error
    if isinstance(data, tuple):
        return list(data)
    entries: list[tuple[object, object]] = []
    for number, item in enumerate(data, 1):
        if isinstance(item, tuple) and (columns := named_columns([key for key, _ in item])):
            entries.append((item[columns[0]][1], item[columns[1]][1]))
        elif isinstance(item, list) and len(item) == 2:
            entries.append((item[0], item[1]))
        else:
            raise ValueError(f'item {number} is not like {{"word": ..., "reading": ...}}')
    return entries


def _from_table(text: str) -> list[tuple[object, object]]:
    lines = text.split("\n")
    kept = [
        (n, _COMMENT.sub("", line)) for n, line in enumerate(lines, 1) if not _SKIPPED.match(line)
    ]
    # In "DC: dee, see" the colon parts the cells, though a comma would fit as well.
    separators = "\t=:" + _SEPARATORS if all(": " in line for _, line in kept) else _SEPARATORS
    tables = ((mark, [(n, _cells(line, mark)) for n, line in kept]) for mark in separators)
    separator, rows = max(tables, key=lambda table: _fitness(table[1]))
    is_sheet = separator not in "=:："  # other files seldom have a header
    if header := find_header(rows if is_sheet else rows[:_TOP]):
        start, columns = header
        check_title(rows[:start], rows[start][0])
        names = rows[start][1]
        rows, width = [row for row in rows[start:] if row[1] != names], len(names)
    else:
        # Without a header, only an empty line tells a title from a word that lacks its reading.
        if len(rows) > 1 and len(filled(rows[0][1])) == 1 and rows[1][0] > rows[0][0] + 1:
            rows = rows[1:]
        if rows and is_sheet:
            check_first_entry(rows[0])
        first = min((cells.index(filled(cells)[0]) for _, cells in rows if any(cells)), default=0)
        columns, width = (first, first + 1), first + 2
    return [_entry(row, columns, width, lines[row[0] - 1]) for row in rows if any(row[1])]


def _cells(line: str, separator: str) -> list[str]:
    line = _ARROW.sub("=", line) if separator == "=" else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [_unquoted(cell.strip()) for cell in cells]


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[quoted.lastindex or 0] if quoted else cell


def _fitness(rows: list[Row]) -> tuple[bool, int]:
    return find_header(rows[:_TOP]) is not None, sum(len(filled(cells)) > 1 for _, cells in rows)


def _entry(row: Row, columns: tuple[int, int], width: int, line: str) -> tuple[str, str]:
    number, cells = row
    where = f"line {number} ({line.strip()!r:.60})"
    if line.count('"') % 2 and _OPEN_QUOTE.search(_COMMENT.sub("", line)):
        raise ValueError(
            f"{where} opens a quote and does not close it. Keep each entry on one line"
        )
    if any(cells[width:]):
        raise ValueError(
            f"{where} has too many columns. Put double quotes around a cell that contains the"
            " separator, or name the columns in a header such as 'word,reading,note'"
        )
    written, reading = (cells[column] if column < len(cells) else "" for column in columns)
    if not (written and reading):
        raise ValueError(
            f"{where} needs a word and its reading, with the same separator as the other lines"
            " (a tab, '=', ',' or ';'). Begin a comment with '#'"
        )
    return written, reading
