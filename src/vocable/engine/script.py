"""Turning one request into segments. This runs on the caller's thread."""

import hashlib
import re
import secrets
from collections import Counter

import numpy as np

from vocable.audio.clip import Clip
from vocable.audio.pauses import cut_at_pauses
from vocable.engine.job import Prompt, Segment
from vocable.engine.prompts import Prompts
from vocable.engine.request import Request, Sampling
from vocable.engine.voice import BUILT_IN, Voice, is_built_in, named_voice
from vocable.errors import InputError
from vocable.text.clean import without_markers
from vocable.text.reading import Passage, Reading
from vocable.text.segments import passages, spoken

_MAX_INSTRUCTION_CHARACTERS = 1000
_RECORDING_SEGMENT_S = 20
_BEYOND_LATIN = re.compile(r"[^\W\d_\u0000-\u024f]")


class Script:
    """Hands out a request's segments, as its text arrives."""

    def __init__(self, request: Request, prompts: Prompts, is_mini: bool) -> None:
        self._request, self._prompts, self._is_mini = request, prompts, is_mini
        self.seed = secrets.randbits(32) if request.seed is None else int(request.seed)
        self._voice = _resolve(request.voice)
        self.reading = Reading()
        self._transcript = spoken(self._voice.transcript or "", self.reading)
        self._instruction = _instruction(request.instruction)
        self._said: Counter[int] = Counter()
        self.num_segments = 0
        self._warned: set[str] = set()

    def speak(self, text: str) -> list[Segment]:
        if not isinstance(text, str):
            raise InputError(f"The text must be a string, not {type(text).__name__}.")
        return self.say(passages(text, self.reading))

    def say(self, parts: list[Passage]) -> list[Segment]:
        sampling = self._request.sampling or Sampling()
        return [
            self._segment(
                piece, self._prompts.build(piece, self._transcript, self._instruction, sampling)
            )
            for piece in (part.text for part in parts)
            if piece
        ]

    def repeat(self, recording: Clip) -> list[Segment]:
        waves = cut_at_pauses(recording.at(16_000), 16_000, _RECORDING_SEGMENT_S)
        return [self._segment("", wave) for wave in waves]

    def _segment(self, text: str, source: Prompt | np.ndarray) -> Segment:
        request = self._request
        # A segment's take depends on its own words, so editing one sentence changes no other.
        self._said[hash(text)] += 1
        identity = f"{self.seed} {self._said[hash(text)]} {text}".encode()
        warnings = [w for w in self._mini_warnings(text) if w not in self._warned]
        self._warned.update(warnings)
        self.num_segments += 1
        return Segment(
            index=self.num_segments - 1,
            text=text.strip(),
            voice=self._voice,
            source=source,
            seed=int.from_bytes(hashlib.sha256(identity).digest()[:4]),
            speed=float(request.speed),
            full_mask_ending=request.full_mask_ending,
            warnings=tuple(warnings),
            warn_at_limit=not (request.sampling and request.sampling.max_tokens),
        )

    def _mini_warnings(self, text: str) -> list[str]:
        if not self._is_mini:
            return []
        limits = {
            f"mini cannot clone: it knows only the voices {' and '.join(BUILT_IN)}.": (
                not is_built_in(self._voice)
            ),
            "mini cannot follow instructions.": self._instruction,
            "mini speaks only English.": _BEYOND_LATIN.search(text),
        }
        return [warning for warning, applies in limits.items() if applies]


def _resolve(voice: Voice | str | None) -> Voice:
    if isinstance(voice, Voice):
        return voice
    if isinstance(voice, str | None):
        return named_voice(BUILT_IN[0] if voice is None else voice)
    raise InputError(f"voice must be a name or come from Engine.voice, not {type(voice).__name__}.")


def _instruction(given: str | None) -> str:
    if not isinstance(given, str | None):
        raise InputError(f"An instruction must be a string, not {type(given).__name__}.")
    if given and len(given) > _MAX_INSTRUCTION_CHARACTERS:
        raise InputError(f"The instruction has over {_MAX_INSTRUCTION_CHARACTERS} characters.")
    return without_markers(given or "")
