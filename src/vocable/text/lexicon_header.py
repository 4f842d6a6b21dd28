"""Telling a lexicon's header and title from its entries."""

import re
from collections.abc import Sequence

Row = tuple[int, list[str]]  # a line's number and its cells

_WRITTEN = re.compile(
    r"(?:(?:original|source|input|written) )?(?:word|term|phrase|written|text|from|grapheme"
    r"|spelling|original|source|key|name|input|abbreviation|abbr|acronym|entry|headword|token|find"
    r"|search|pattern|before|surface)s?(?: as| form| text| (?:or )?phrase)?"
    r"|词语?|单词|词条|词汇|术语|缩写|原文|原词|詞語?|単語|表記|단어"
)
_READING = re.compile(
    r"(?:how to )?(?:reading|read|pronunciation|pronounced?|spoken|say|said|speak|to|alias"
    r"|replacement|replace|respelling|sound|value|target|output|expansion|phonetic|phoneme"
    r"|substitution|after)s?(?: it)?(?: as| form| like| with| text| spelling)?"
    r"|读音|读法|发音|读作|拼音|替换为?|讀音|読み方?|よみ|발음"
)
_DECORATION = re.compile(r"\(.{0,40}\)|[\W_]")
_MAX_TITLE_LINES = 4


def filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell]


def named_columns(names: Sequence[str]) -> tuple[int, int] | None:
    """The columns of the word and of its reading, if `names` has both."""
    written, reading = _places(names, _WRITTEN), _places(names, _READING)
    return next(((w, r) for w in written for r in reading if w != r), None)


def find_header(rows: Sequence[Row]) -> tuple[int, tuple[int, int]] | None:
    """Which row is the header, and its two columns."""
    found = ((index, named_columns(cells)) for index, (_, cells) in enumerate(rows))
    return next(((index, columns) for index, columns in found if columns), None)


def check_title(rows: Sequence[Row], header_line: int) -> None:
    """The rows above a header are skipped, so none of them may be an entry."""
    lines = [number for number, cells in rows if len(filled(cells)) > 1]
    is_apart = len(rows) < header_line - rows[0][0] if rows else True
    if lines and not (is_apart and len(lines) <= _MAX_TITLE_LINES):
        raise ValueError(
            f"line {lines[0]} could be a title or an entry, as line {header_line} looks like a"
            " header. Begin a title with '#', or put a header such as 'word,reading' first"
        )


def check_first_entry(row: Row) -> None:
    """A header with only one known name would otherwise be taken for an entry."""
    number, cells = row[0], filled(row[1])
    if len(cells) > 1 and (0 in _places(cells, _WRITTEN) or 1 in _places(cells, _READING)):
        raise ValueError(
            f"line {number} ({cells[0]!r:.30}, {cells[1]!r:.30}) could be a header or an entry."
            " Name the columns 'word' and 'reading', in its place or on a line above it"
        )


def _places(names: Sequence[str], pattern: re.Pattern[str]) -> list[int]:
    plain = (" ".join(_DECORATION.sub(" ", name[:60]).lower().split()) for name in names)
    return [index for index, name in enumerate(plain) if pattern.fullmatch(name)]
