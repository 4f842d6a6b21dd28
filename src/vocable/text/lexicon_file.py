"""Reading a lexicon as editors and spreadsheets save it."""

import csv
import json
import re
from pathlib import Path

from vocable.errors import InputError

_Row = tuple[int, list[str]]  # a line's number and its cells

_SEPARATORS = "\t=;,|:，；："  # of two that fit as well, the earlier wins
_SKIPPED = re.compile(r'\s*(?:#|//|```|sep=.\s*$|[\s,;|:="-]*$)')
_COMMENT = re.compile(r'\s+#\s[^"]*$')
_ARROW = re.compile(r"=>|->|→|＝")
_QUOTED = re.compile(r"'(.+)'|“(.+)”|‘(.+)’")
_WRITTEN = re.compile(
    r"(?:word|term|phrase|written|text|from|grapheme|spelling|original|source|key|name|input"
    r"|abbreviation|acronym|entry)s?(?: as| form| text)?|词语?|单词|词条|原文",
    re.IGNORECASE,
)
_READING = re.compile(
    r"(?:reading|read|pronunciation|pronounced?|spoken|say|said|speak|to|alias|replacement|replace"
    r"|respelling|sound|value|target|output|expansion)s?(?: as| form| like| with| text)?"
    r"|读音|读法|发音|读作",
    re.IGNORECASE,
)


def read_entries(path: str) -> list[tuple[object, object]]:
    """Each written form with its reading."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        if "\0" in text:  # valid UTF-8, but never text
            raise UnicodeError
        entries = _from_json(text) if re.match(r"\s*(?:{|\[\s*[\[{])", text) else _from_table(text)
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
        if isinstance(item, tuple) and (columns := _columns([key for key, _ in item])):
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
    tables = ([(n, _cells(line, separator)) for n, line in kept] for separator in _SEPARATORS)
    rows = max(tables, key=_fitness)
    if header := _header(rows):
        start, columns = header
        rows, width = rows[start + 1 :], len(rows[start][1])
    else:
        # Without a header, only an empty line tells a title from a word that lacks its reading.
        if len(rows) > 1 and len(_filled(rows[0][1])) == 1 and rows[1][0] > rows[0][0] + 1:
            rows = rows[1:]
        first = min((cells.index(_filled(cells)[0]) for _, cells in rows if any(cells)), default=0)
        columns, width = (first, first + 1), first + 2
    return [_entry(row, columns, width, lines[row[0] - 1]) for row in rows if any(row[1])]


def _cells(line: str, separator: str) -> list[str]:
    line = _ARROW.sub("=", line) if separator == "=" else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [_unquoted(cell.strip()) for cell in cells]


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[quoted.lastindex or 0] if quoted else cell


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell]


def _fitness(rows: list[_Row]) -> tuple[bool, int]:
    return _header(rows) is not None, sum(len(_filled(cells)) > 1 for _, cells in rows)


def _header(rows: list[_Row]) -> tuple[int, tuple[int, int]] | None:
    """Which row is the header, and its two columns. What comes before it is a title."""
    for index, (_, cells) in enumerate(rows[:5]):
        if columns := _columns(cells):
            return index, columns
        if (
            len(_filled(cells)) > 1
            and index + 1 < len(rows)
            and rows[index + 1][0] == rows[index][0] + 1
        ):
            break
    return None


def _columns(names: list[str]) -> tuple[int, int] | None:
    names = [" ".join(re.split(r"[\s_-]+", name)).strip() for name in names]
    written, reading = (
        [index for index, name in enumerate(names) if pattern.fullmatch(name)]
        for pattern in (_WRITTEN, _READING)
    )
    return (written[0], reading[0]) if written and reading else None


def _entry(row: _Row, columns: tuple[int, int], width: int, line: str) -> tuple[str, str]:
    number, cells = row
    where = f"line {number} ({line.strip()!r:.60})"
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
