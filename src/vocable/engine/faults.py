"""Telling a bad take from a good one. Every threshold is in seconds of speech."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from vocable.audio.levels import FRAME_S, sounding
from vocable.engine.loops import MAX_PERIOD, find_loop, repeats_itself
from vocable.engine.request import Request, Sampling
from vocable.errors import SynthesisError
from vocable.text.characters import HAN, KANA
from vocable.text.duration import speaking_s, without_tags

TOKENS_PER_S = 25
EXPLANATIONS = {
    "loop": "the model repeated itself or got stuck",
    "silence": "it has a long silence",
    "limit": "the model did not stop before the length limit",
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
_LETTER_S, _DIGIT_S = 0.07, 0.35
_LONGEST_DIGIT_S = 0.65  # as in "quatre-vingt-dix-sept"
_KANA_PER_KANJI = 3  # at most, with few exceptions

_NUMERAL = re.compile(r"[\d%°$£€¥₩₽]")
_KANJI, _KANA = re.compile(f"[{HAN}]"), re.compile(f"[{KANA}]")
_TO_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}


class NotFiniteError(SynthesisError):
    """A job's numbers overflowed. Its caller sees a fault, not this error."""


@dataclass(frozen=True)
class Checks:
    """What a good take of one segment is like, and what to do about a bad one."""

    usual_s: float
    least_s: float
    most_s: float
    limit_tokens: int | None  # None if the length is forced
    limit_was_asked: bool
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
            limit_tokens=None if asked.min_tokens == max_tokens else max_tokens,
            limit_was_asked=asked.max_tokens is not None,
            may_repeat=repeats_itself(text),
            stops_loops=not (request.raw or asked.min_tokens),
            retries=request.retries if varies and not request.raw else 0,
            verify=request.verify,
        )

    def is_cut_as_asked(self, faults: tuple[str, ...]) -> bool:
        """Whether a take's only fault is the caller's own limit, which a retry would meet too."""
        return self.limit_was_asked and faults == ("limit",)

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
    ours, theirs = letters(text), letters(heard)
    if not ours:
        return False
    usual_s, digits = speaking_s(without_tags(text)), sum(map(str.isdecimal, ours))
    letter_s = max(usual_s - digits * _DIGIT_S, _LETTER_S) / max(len(ours) - digits, 1)
    edits = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    wrong = [_sizes(ours[a:b], theirs[c:d], letter_s) for op, a, b, c, d in edits if op != "equal"]
    lost_s = letter_s * max((abs(said - found) for said, found in wrong), default=0)
    wrong_s = letter_s * sum(map(max, wrong))
    allowed_s = max(_MISREAD_SHARE * usual_s, _MISREAD_RUN_S / 2)
    return lost_s >= _MISREAD_RUN_S or wrong_s > allowed_s


def letters(text: str) -> str:
    """What is compared: no tags, spaces, punctuation or case, and one kind of kana."""
    plain = without_tags(text).casefold().translate(_TO_HIRAGANA)
    return "".join(c for c in plain if c.isalnum() or _NUMERAL.match(c))


def _sizes(one: str, other: str, letter_s: float) -> tuple[float, ...]:
    """How many letters of two spans differ. Numerals may stand for words, and kanji for kana."""
    for signs, words in (one, other), (other, one):
        numerals = len(_NUMERAL.findall(signs)) if words and not _NUMERAL.search(words) else 0
        kanji = len(_KANJI.findall(signs)) if _KANA.search(words) else 0
        if numerals or (kanji and not _KANJI.search(words)):
            room = numerals * _LONGEST_DIGIT_S / letter_s + kanji * _KANA_PER_KANJI
            return len(signs) - numerals - kanji, max(0, len(words) - room)
    return tuple(sum(_DIGIT_S / letter_s if c.isdigit() else 1 for c in s) for s in (one, other))
