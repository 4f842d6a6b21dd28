"""Reading from the language model's attention when each word is spoken, and whether it was.

*Attention* is [speech tokens, text tokens]: the chosen heads' mean, from the step that drew each
speech token. A *unit* is a spoken word, or the few characters that share one text token.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

MAX_HEADS = 3
MAX_TEXT_TOKENS = 512  # in a segment; only a raw text has more
_FLOOR = 0.001  # under attention, so that no one step decides a path
_REPEAT_FLOOR = 0.03  # of the usual peak; a lower one lets stray glances back count


class Limit(NamedTuple):
    """The figure above which a take has a fault, and the share of planted ones that exceeded it."""

    fault: str
    figure: float
    caught: float


class Calibration(NamedTuple):
    """What was learnt of a language model. Without heads, times are estimated."""

    heads: tuple[tuple[int, int], ...] = ()  # each a layer and a head, the best first
    score: float | None = None  # the best head's, from 0 to 1; None if none could be scored
    limits: tuple[Limit, ...] = ()  # of the faults that could be told from good takes


class Script(NamedTuple):
    """A segment's text in units, and where it lies in the language model's input."""

    position: int  # of its first token
    letters: np.ndarray  # for each token, its bytes that are spoken: no punctuation or tag
    tokens: np.ndarray  # the first of each unit
    characters: list[int]  # where each unit starts in the text, and then the text's length
    usual_s: list[float]  # of each unit, if its time must be estimated
    calibration: Calibration
    is_checked: bool  # whether a suspect is a fault


class Suspect(NamedTuple):
    """The units from `first` to `end`, and how surely they were skipped or repeated."""

    fault: str
    figure: float
    first: int
    end: int


class Reading(NamedTuple):
    """What a take's attention shows, before its audio is known."""

    starts: np.ndarray  # from `unit_starts`
    is_final: bool  # whether the take had all its tokens; only then are there suspects
    suspects: tuple[Suspect, ...]


class Timing(NamedTuple):
    """All that is known so far of a take's units. Those still to come start where it ends."""

    bounds_s: np.ndarray  # [units, start and end], in the take's own audio
    is_estimated: bool
    suspects: tuple[Suspect, ...] = ()


def _sums(gains: np.ndarray) -> np.ndarray:
    """[columns, ..., steps + 1] for gains [..., steps, columns]: each column's running sum."""
    sums = np.zeros((gains.shape[-1], *gains.shape[:-2], gains.shape[-2] + 1))
    sums[..., 1:] = gains.transpose(-1, *range(gains.ndim - 1))
    return sums.cumsum(-1, out=sums)


def _leads(sums: np.ndarray) -> np.ndarray:
    """By how much the best path beats staying in each column throughout."""
    leads = np.zeros_like(sums)
    np.subtract(sums[:-1], sums[1:], out=leads[1:])
    for earlier, column in pairwise(leads):
        column += earlier
        np.maximum.accumulate(column, -1, out=column)
    return leads


def best_sums(gains: np.ndarray) -> np.ndarray:
    """As `_sums`, along the best path that never moves to an earlier column, nor past that one."""
    sums = _sums(gains)
    return sums + _leads(sums)


def unit_starts(attention: np.ndarray, script: Script) -> np.ndarray:
    """Each unit's first speech token on the best path, and then the number of tokens."""
    leads = _leads(_sums(np.log(np.add.reduceat(attention, script.tokens, 1) + _FLOOR)))
    starts = [len(attention)]
    for lead in leads[:0:-1]:  # the path entered a unit where that unit's lead last grew
        starts.append(lead.searchsorted(lead[starts[-1]]))
    return np.array([0, *reversed(starts)])


def head_scores(attention: np.ndarray) -> np.ndarray:
    """For [heads, steps, tokens]: the best path's mean attention, less that with time reversed.

    A head that rests on one token scores as high as any on its path, but as high in reverse too.
    """
    forwards, backwards = (best_sums(one)[-1, :, -1] for one in (attention, attention[:, ::-1]))
    return (forwards - backwards) / attention.shape[1]


def suspects(attention: np.ndarray, script: Script) -> list[Suspect]:
    """The likeliest skip and the likeliest repeat, however unlikely. One word alone has neither."""
    letters = np.add.reduceat(script.letters, script.tokens)
    if len(words := np.flatnonzero(letters)) < 2 or not len(attention):
        return []
    attention = attention / max(np.sort(attention.max(1))[len(attention) // 2], _FLOOR)
    # A token that is spoken has a moment of full attention, however briefly it is spoken.
    peaks = (
        np.add.reduceat(attention.max(0) * script.letters, script.tokens)[words] / letters[words]
    )
    pairs = (peaks[:-1] + peaks[1:]) / 2
    first = last = int(pairs.argmin())
    bar = pairs[first] + 0.1  # neighbours that are nearly as faint were skipped too
    while first and peaks[first - 1] < bar:
        first -= 1
    while last + 2 < len(peaks) and peaks[last + 2] < bar:
        last += 1
    skipped = Suspect(
        "skipped", float(1 - pairs.min()), int(words[first]), int(words[last + 1] + 1)
    )
    return [skipped, _repeated(np.log(attention + _REPEAT_FLOOR), script)]


def _repeated(gains: np.ndarray, script: Script) -> Suspect:
    """Its figure is the root of what the best path gains by going back once."""
    both = best_sums(np.array([gains, gains[::-1, ::-1]]))
    before, after = both[:, 0], both[::-1, 1, ::-1]
    # Any path may go back from the last token to the first, so the rest is only to name the words.
    step = int((before[-1] + after[0]).argmax())
    left = int((before[:, step] >= before[-1, step] - 1e-6).argmax())
    resumed = len(after) - 1 - int((after[::-1, step] >= after[0, step] - 1e-6).argmax())
    first, last = np.searchsorted(script.tokens, [resumed, max(resumed, left - 1)], "right") - 1
    figure = before[-1, step] + after[0, step] - before[-1, -1]
    return Suspect("repeated", float(max(figure, 0) ** 0.5), int(first), int(last) + 1)


def over_limits(found: list[Suspect], calibration: Calibration) -> tuple[Suspect, ...]:
    limits = {limit.fault: limit.figure for limit in calibration.limits}
    return tuple(one for one in found if one.figure > limits.get(one.fault, np.inf))
