"""Finding where speech tokens go round in circles."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MAX_PERIOD = 200  # tokens: 8 s
_HELD_PERIOD = 3  # up to here a loop is one held sound, which no text asks for
_SHARE = 0.85  # of a window's tokens that must repeat; the sampler breaks up exact loops
_FEW_TOKENS, _STUCK_WINDOW = 8, 75  # speech has some 60 different tokens in those 3 s
_MIN_REPEATED_PAIRS = 12
_PHRASE_BYTES = 14  # in UTF-8, about a second of speech in any script


def repeats_itself(text: str) -> bool:
    """Whether a right reading of `text` could repeat its own tokens."""
    letters = "".join(filter(str.isalnum, text.casefold())).encode()
    count = len(letters) - _PHRASE_BYTES + 1
    return len({letters[i : i + _PHRASE_BYTES] for i in range(count)}) < count


def find_loop(tokens: Sequence[int], window: int, may_repeat: bool) -> int | None:
    """Where the first repetition of at least `window` tokens begins, if there is one."""
    # This test is cheap, and clears nearly all speech.
    if len(tokens) < window or len(tokens) - len(set(pairwise(tokens))) < _MIN_REPEATED_PAIRS:
        return None
    array, most = np.array(tokens), _HELD_PERIOD if may_repeat else MAX_PERIOD
    earlier = sliding_window_view(np.concatenate([np.full(most, -1), array]), len(array))[:most]
    same = earlier == array  # [periods, tokens]
    sums = np.pad(same.cumsum(1), ((0, 0), (1, 0)))
    counts = sums[:, window:] - sums[:, :-window]
    if len(starts := np.flatnonzero(counts.max(0) >= _SHARE * window)):
        start = starts[0]
        return int(start + same[counts[:, start].argmax(), start:].argmax())
    return None if may_repeat else _find_stuck(array)


def _find_stuck(tokens: np.ndarray) -> int | None:
    """A few tokens in no order: the form that a loop of silence takes."""
    for start in range(0, len(tokens) - _STUCK_WINDOW + 1, 5):
        _, counts = np.unique(tokens[start : start + _STUCK_WINDOW], return_counts=True)
        if np.sort(counts)[-_FEW_TOKENS:].sum() >= _SHARE * _STUCK_WINDOW:
            return start + round((1 - _SHARE) * _STUCK_WINDOW)
    return None
