"""Telling a bad take from a good one. Every threshold is in seconds of speech."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from vocable.audio.levels import FRAME_S, sounding
from vocable.engine.loops import MAX_PERIOD, find_loop, repeats_itself
from vocable.engine.request import Request, Sampling
from vocable.errors import SynthesisError
from vocable.text.duration import speaking_s, without_tags

TOKENS_PER_S = 25
EXPLANATIONS = {
    "loop": "the model repeated itself or got stuck",
    "silence": "it has a long silence",
    "limit": "the model did not stop by itself",
    "short": "it is too short for its text",
    "long": "it is too long for its text",
    "not-finite": "the model's numbers overflowed, so speech is missing",
    "misread": "Whisper heard other words",
}

_LOOP_TOKENS = 40
_SURE_LOOP_TOKENS = 75  # stopping loses the words that would have followed, so it takes more
_LOOK_EVERY_TOKENS = 25
_SILENCE_S = 1.8
_FASTEST, _SLOWEST = 0.5, 1.8  # times the usual duration
_INSTRUCTED = 1.4  # how much further "Speak slowly" or "Speak fast" may go
_EDGES_S = 0.8  # of breath and quiet around even one word
_MISREAD_SHARE, _MISREAD_RUN_S = 0.25, 0.6


class NotFiniteError(SynthesisError):
    """A job's numbers overflowed. Its caller sees a fault, not this error."""


@dataclass(frozen=True)
class Checks:
    """What a good take of one segment is like, and what to do about a bad one."""

    usual_s: float
    least_s: float
    most_s: float
    limit_tokens: int | None  # the model's own limit; reaching one that was asked for is no fault
    may_repeat: bool
    stops_loops: bool
    retries: int
    verify: bool

    @classmethod
    def of(cls, text: str, request: Request, max_tokens: int, varies: bool) -> "Checks":
        """`varies` says whether another seed draws other tokens."""
        asked, usual_s = request.sampling or Sampling(), speaking_s(text)
        room = _INSTRUCTED if request.instruction else 1
        least_s = min(_FASTEST / room * usual_s - 0.1, max_tokens / TOKENS_PER_S / 2)
        most_s = max(_SLOWEST * room * usual_s + _EDGES_S, (asked.min_tokens or 0) / TOKENS_PER_S)
        return cls(
            usual_s=usual_s,
            least_s=least_s,
            most_s=most_s,
            limit_tokens=None if asked.max_tokens or asked.min_tokens == max_tokens else max_tokens,
            may_repeat=repeats_itself(text),
            stops_loops=not (request.raw or asked.min_tokens),
            retries=request.retries if varies and not request.raw else 0,
            verify=request.verify,
        )

    def stop_at(self, tokens: Sequence[int], num_before: int) -> int | None:
        """How many tokens to keep, if those after the first `num_before` reveal a loop."""
        # Looking at fixed places makes the result the same however many tokens come at a time.
        end = len(tokens) - len(tokens) % _LOOK_EVERY_TOKENS
        if not self.stops_loops or end <= num_before:
            return None
        start = max(0, end - _LOOK_EVERY_TOKENS - _SURE_LOOP_TOKENS - MAX_PERIOD)
        found = find_loop(tokens[start:end], _SURE_LOOP_TOKENS, self.may_repeat)
        return None if found is None else start + found

    def faults(self, tokens: Sequence[int], powers: np.ndarray) -> list[str]:
        """`powers` are those of the take's frames, at any speed."""
        duration_s, heard = len(tokens) / TOKENS_PER_S, sounding(powers)
        frame_s = duration_s / len(powers) if len(powers) else FRAME_S
        gaps_s = frame_s * (np.diff(heard, prepend=-1, append=len(powers)) - 1)
        found = {
            "loop": find_loop(tokens, _LOOP_TOKENS, self.may_repeat) is not None,
            "silence": not len(heard) or gaps_s.max() >= _SILENCE_S,
            "limit": len(tokens) == self.limit_tokens,
            "short": len(heard) and duration_s - gaps_s[0] - gaps_s[-1] < self.least_s,
            "long": duration_s > self.most_s,
        }
        return [kind for kind, applies in found.items() if applies]


def is_misread(text: str, heard: str) -> bool:
    """Both are normalised. Letters are compared, so that another spelling costs little."""
    ours, theirs = ("".join(filter(str.isalnum, without_tags(t).casefold())) for t in (text, heard))
    if not ours:
        return False
    edits = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    wrong = [(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal"]
    letter_s = speaking_s(without_tags(text)) / len(ours)
    lost_s = letter_s * max((abs(said - found) for said, found in wrong), default=0)
    wrong_s = letter_s * sum(map(max, wrong))
    allowed_s = max(_MISREAD_SHARE * letter_s * len(ours), _MISREAD_RUN_S / 2)
    return lost_s >= _MISREAD_RUN_S or wrong_s > allowed_s
