"""A voice to speak in: a clip of it, and perhaps what the clip says."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from vocable.audio.clip import AudioSource, Clip, load_clip
from vocable.errors import InputError
from vocable.models.checkpoint.folder import MINI
from vocable.models.voice.encoder import VoiceFeatures

MIN_CLIP_S, MAX_CLIP_S = 0.5, 30
MAX_TRANSCRIPT_CHARACTERS = 1000
BUILT_IN = ("ljspeech", "john")  # the first is the default


@dataclass(frozen=True, eq=False, kw_only=True)
class Voice:
    """Made by `Engine.voice`. A named voice is favoured in the engine's caches."""

    transcript: str | None
    name: str | None = None
    _key: str = field(repr=False)  # the same for the same sound
    _source: Clip | VoiceFeatures = field(repr=False)

    @cached_property
    def _waves(self) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(self._source, Clip)
        return self._source.at(16_000), self._source.at(24_000)


def open_voice(source: AudioSource, transcript: str | None) -> Voice:
    if not isinstance(transcript, str | None):
        raise InputError(f"A transcript must be a string, not {type(transcript).__name__}.")
    if transcript and len(transcript) > MAX_TRANSCRIPT_CHARACTERS:
        raise InputError(
            f"The transcript has over {MAX_TRANSCRIPT_CHARACTERS} characters; "
            "it must be just what the clip says."
        )
    transcript = (transcript or "").strip() or None
    if isinstance(source, str) and source.lower() in BUILT_IN:
        voice = named_voice(source)
        return replace(voice, transcript=transcript) if transcript else voice
    clip = load_clip(source, min_duration_s=MIN_CLIP_S, max_duration_s=MAX_CLIP_S)
    return Voice(transcript=transcript, _key=clip.digest, _source=clip)


def named_voice(name: str) -> Voice:
    if name.lower() not in BUILT_IN:
        raise InputError(f"There is no voice {name!r}; the names are {', '.join(BUILT_IN)}.")
    return _built_in(name.lower())


def is_built_in(voice: Voice) -> bool:
    return any(voice._key == _built_in(name)._key for name in BUILT_IN)


@cache
def _built_in(name: str) -> Voice:
    path = MINI / "prompts" / f"{name}.wav"
    transcript = path.with_suffix(".txt").read_text(encoding="utf-8")
    return replace(open_voice(path, transcript), name=name)
