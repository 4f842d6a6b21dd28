"""Cutting a text into pieces of the length that the model speaks best."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from vocable.text.clean import is_chinese

# Sizes are in characters for Chinese, and otherwise in tokens.
MAX_SIZE = 120  # but for the stop that closes a piece
_TARGET_SIZE = 80
_ENOUGH_SIZE = 60  # a piece no longer than this takes the next clause even past the target
_SHORT_SIZE = 20  # a last piece below this joins the one before

_COMMAS = ",，、"
_QUOTES = '"”'
# Ever finer parts of a clause: up to a pause, words, and last tags, runs of letters or characters.
_PARTS = (
    re.compile(rf".+?(?:[{_COMMAS}；。！？](?!\d)[{_QUOTES}]?|$)"),
    re.compile(r" ?[^ ]+"),
    re.compile(r"\[[a-z_-]{1,24}\]|</?[a-z]{1,24}>|[A-Za-z0-9]{1,24}|."),
)

_Measure = Callable[[str], int]


@dataclass(frozen=True)
class _Punctuation:
    marks: str  # each of these ends a clause
    stop: str


_CHINESE = _Punctuation("。？！；：、.?!;", "。")
_OTHER = _Punctuation(".?!;:", ".")


@dataclass
class _Span:
    text: str
    size: int


def split(text: str, count_tokens: _Measure) -> list[str]:
    """Cut a cleaned text into pieces that each end in a mark and have something to speak."""
    punctuation, measure = (_CHINESE, len) if is_chinese(text) else (_OTHER, count_tokens)
    clauses = _clauses(text, punctuation)
    pieces = _gather(span for clause in clauses for span in _fit(clause, measure, _PARTS))
    return [_closed(piece, punctuation) for piece in pieces if any(map(str.isalnum, piece))]


def _clauses(text: str, punctuation: _Punctuation) -> Iterator[str]:
    """Cut after each mark that is not inside a number. Of a run of marks, keep the first."""
    marks = punctuation.marks
    body = rf"(?:[^{marks}]|(?<=\d)\.(?=\d))++[{marks}]"
    ending = rf"(?:[{marks}]|(?<=[{marks}])[{_QUOTES}])*+"
    for match in re.finditer(f"({body})({ending})", text + punctuation.stop):
        yield match[1] + "".join(mark for mark in match[2] if mark in _QUOTES)


def _fit(text: str, measure: _Measure, parts: Sequence[re.Pattern[str]]) -> Iterator[_Span]:
    """`text` whole if it fits in a piece, or else in the coarsest parts that do."""
    size = measure(text)
    if size <= MAX_SIZE or not parts:
        yield _Span(text, size)
    else:
        for part in parts[0].findall(text):
            yield from _fit(part, measure, parts[1:])


def _gather(spans: Iterable[_Span]) -> list[str]:
    """Fill pieces from the left. Sizes are added up, so that nothing is measured again."""
    pieces: list[_Span] = []
    for span in spans:
        if pieces and _has_room(pieces[-1].size, span.size):
            pieces[-1].text += span.text
            pieces[-1].size += span.size
        else:
            pieces.append(span)
    if len(pieces) > 1:
        before, last = pieces[-2:]
        if last.size < _SHORT_SIZE and before.size + last.size <= MAX_SIZE:
            before.text += pieces.pop().text
    return [piece.text for piece in pieces]


def _has_room(size: int, extra: int) -> bool:
    return size + extra <= (MAX_SIZE if size <= _ENOUGH_SIZE else _TARGET_SIZE)


def _closed(piece: str, punctuation: _Punctuation) -> str:
    """End a piece that was cut inside a clause with a stop: without one the model runs on."""
    if piece.rstrip(_QUOTES)[-1] in punctuation.marks:
        return piece
    return piece.rstrip(_COMMAS + " ") + punctuation.stop
