"""Which voice speaks each row."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from vocable.audio.clip import AudioSource, load_clip
from vocable.corpus.recipe import digest_of, draw
from vocable.corpus.rows import Recording, Row, Table
from vocable.engine.batch import resample_ahead
from vocable.engine.saved.contents import MAX_CLIP_S, MIN_CLIP_S
from vocable.engine.voice import BUILT_IN, Voice, named_voice, open_voice
from vocable.errors import InputError

_SAMPLED_ROWS = 1000
_OPEN_CLIPS = 256  # about a megabyte each


class Part(NamedTuple):
    voice: Voice
    clip: str | None = None  # its file, if it has one


@dataclass(frozen=True)
class Casting:
    """A row's own voice comes first. Rows without one are dealt one of the defaults.

    The `renderer` turns every row's tokens into sound, whichever voice they continue.
    """

    voices: Sequence[Part] = ()
    pool: Sequence[Row] = ()
    renderer: Part | None = None
    needs_voices: bool = False  # whether a row without any is a mistake

    def settings(self) -> dict[str, Any]:
        dealt = [f"{part.voice._key} {part.voice.transcript}" for part in self.voices]
        dealt += [str(digest_of(row)) for row in self.pool]
        return {
            "the default voices' checksum": zlib.crc32(ascii(dealt).encode()) if dealt else None,
            "--prompt-speech-path's checksum": self.renderer and self.renderer.voice._key[:12],
        }

    def cast(self, row: Row, seed: int, *, narrow: bool, renders: bool) -> Part:
        """With `narrow`, a clip is cut to 16 kHz first, as the original's dataset script does."""
        if row.prompt_audio or row.voice:
            return _own(row, narrow)
        if row.prompt_tokens is None and row.prompt_text:
            raise InputError("The row has a prompt_text, but no prompt_audio in which it is said.")
        if count := len(self.voices) + len(self.pool):
            index = draw(seed, row.id, "voice") % count
            if index < len(self.voices):
                return self.voices[index]
            return _own(self.pool[index - len(self.voices)], narrow)
        if row.prompt_tokens is not None and renders and not self.renderer:
            raise InputError("The row has prompt tokens, but no prompt_audio or voice to speak in.")
        if row.prompt_tokens is None and self.needs_voices:
            raise InputError("The row has no voice, as others do. Give it one, or use --voice.")
        return Part(named_voice(BUILT_IN[0]))


def names_voices(table: Table) -> bool:
    return any(row.prompt_audio or row.voice for row in islice(table.outline(), _SAMPLED_ROWS))


def _own(row: Row, narrow: bool) -> Part:
    if row.prompt_audio and row.voice:
        raise InputError("The row has both a voice and a prompt_audio; it can have only one.")
    if row.prompt_audio:
        return open_part(row.prompt_audio, row.prompt_text, narrow)
    assert row.voice
    return Part(named_voice(row.voice))


def open_part(clip: Recording, transcript: str | None, narrow: bool) -> Part:
    assert clip.source is not None
    if isinstance(clip.source, str):
        return Part(_open_file(clip.source, transcript, narrow), clip.source)
    return Part(_open(clip.source, transcript, narrow))


def _open(source: AudioSource, transcript: str | None, narrow: bool) -> Voice:
    if narrow:
        clip = load_clip(source, min_duration_s=MIN_CLIP_S, max_duration_s=MAX_CLIP_S)
        source = clip.at(16_000), 16_000
    voice = open_voice(source, transcript)
    resample_ahead(voice)
    return voice


_open_file = lru_cache(_OPEN_CLIPS)(_open)
