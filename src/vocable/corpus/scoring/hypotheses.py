"""Transcripts that another recogniser made: Kaldi's "id text", TSV, CSV or JSON Lines."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from vocable.audio.folders import is_audio
from vocable.corpus.tables.columns import Fault
from vocable.corpus.tables.parts import faults_of

# In order of preference: beside a "hypothesis", a "text" is what should have been said.
_IDS = ("id", "key", "utt_id", "utt")
_TEXTS = ("hypothesis", "hyp", "pred_text", "prediction", "transcript", "transcription", "text")
_NEEDED = "'id' or 'key', and 'hypothesis' or 'text'"
_SEPARATORS = "\t,;|"
_TOP = 20  # lines among which a header is expected

Found = Iterator[tuple[int, str, str]]  # each line's number, id and text


class Hypotheses(NamedTuple):
    texts: dict[str, str]
    notes: list[str]


def read_hypotheses(path: Path, rows: Mapping[str, str]) -> Hypotheses:
    """`rows` gives the corpus's text for each id."""
    texts, numbers, strays, previous = {}, dict[str, int](), [], ""
    with faults_of(str(path)):
        content = path.read_text(encoding="utf-8-sig")
        if "\0" in content:  # valid UTF-8, but never text
            raise UnicodeError
        # Files that were joined keep their byte order marks.
        for number, name, text in _parse(content.replace("\ufeff", "").split("\n")):
            if (id := _row_id(name.strip(), rows)) is None:
                if previous.startswith('"') and previous.count('"') % 2:
                    raise Fault(f"line {number} goes on with a quoted text. Keep each on one line")
                strays.append(name)
            elif numbers.setdefault(id, number) != number:
                raise Fault(f"the id {id!r} is on both line {numbers[id]} and line {number}")
            else:
                texts[id] = text.strip()
            previous = "" if id is None else text
        if strays and not texts:
            raise Fault(
                f"none of its ids is a row's; the first is {strays[0]!r:.60}. "
                "Write each line as an id, a space or a tab, and the text"
            )
        if not texts:
            raise Fault("it has no transcripts")
    notes = []
    if strays:
        notes.append(
            f"Lines of the hypotheses that belong to no row were left out: {len(strays):,}, "
            f"of which the first has the id {strays[0]!r:.60}."
        )
    if all(text == rows[id].strip() for id, text in texts.items()):
        notes.append(
            "Every hypothesis is a copy of its row's text. If the file has the transcripts in "
            "another column, name that one 'hypothesis'."
        )
    return Hypotheses(texts, notes)


def _row_id(name: str, ids: Mapping[str, str]) -> str | None:
    """Recognisers often name a row by its file."""
    forms = (
        [name, name.rpartition(".")[0], PureWindowsPath(name).stem] if is_audio(name) else [name]
    )
    return next((form for form in forms if form in ids), None)


def _parse(lines: list[str]) -> Found:
    if next(filter(None, map(str.strip, lines)), "").startswith(("{", "[")):
        return _json_lines(lines)
    for number, line in enumerate(lines[:_TOP], 1):
        for mark in _SEPARATORS:
            names = [name.strip(' "') for name in line.split(mark)]
            if _find(_IDS, names) and _find(_TEXTS, names):
                return _table(lines, number, mark, names)
    return _pairs(lines)


def _find(wanted: Iterable[str], names: Iterable[str]) -> str | None:
    spellings = {name.strip().lower().replace(" ", "_"): name for name in names}
    return next((spellings[name] for name in wanted if name in spellings), None)


def _json_lines(lines: list[str]) -> Found:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:  # as numbers, the ids 1.10 and 1.1 would be the same
            item = dict(json.loads(line, parse_int=str, parse_float=str).items())
        except (ValueError, AttributeError, RecursionError) as error:
            raise Fault(f"line {number} is not a JSON object. Put one on each line") from error
        id, text = (_find(wanted, item) for wanted in (_IDS, _TEXTS))
        if not (id and text and isinstance(item[id], str) and isinstance(item[text], str | None)):
            raise Fault(f"line {number} needs strings under {_NEEDED}")
        if item[text] is not None:
            yield number, item[id], item[text]


def _table(lines: list[str], header: int, mark: str, names: list[str]) -> Found:
    id, text = (names.index(_find(wanted, names) or "") for wanted in (_IDS, _TEXTS))
    width = max(place for place, name in enumerate(names, 1) if name)
    for number, line in enumerate(lines[header:], header + 1):
        cells = _cells(line, number, mark)
        if not "".join(cells).strip() or [cell.strip() for cell in cells] == names:
            continue
        if mark == "\t" and len(cells) == text == width - 1:  # editors trim an empty last cell
            cells.append("")
        if len(cells) < width or "".join(cells[width:]).strip():
            raise Fault(
                f"line {number} does not have the header's {width} cells. "
                f"Keep each row on one line, and put quotes around a text with {mark!r}"
            )
        yield number, cells[id], cells[text]


def _cells(line: str, number: int, mark: str) -> list[str]:
    if mark in "\t|":  # chosen so as to need no quotes
        return [_unquoted(cell) for cell in line.split(mark)]
    try:
        return next(csv.reader([line.strip()], delimiter=mark, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise Fault(f"line {number} has a stray quote. Keep each row on one line") from error


def _unquoted(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _pairs(lines: list[str]) -> Found:
    for number, line in enumerate(lines, 1):
        if not (line := line.strip()):
            continue
        id, *text = filter(None, line.split("\t")) if "\t" in line else line.split(None, 1)
        if len(text) > 1:
            raise Fault(f"line {number} has over two cells. Add a header that names {_NEEDED}")
        yield number, _unquoted(id), _unquoted("".join(text))
