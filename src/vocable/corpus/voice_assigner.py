"""Which voice speaks each row."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from vocable.audio.clip import AudioSource, Clip
from vocable.corpus.config import digest_of, draw
from vocable.corpus.recordings import hash_source, hash_with_transcript, read_prompt
from vocable.corpus.rows import Row
from vocable.errors import InputError, VocableError
from vocable.jobs.hashes import hash_bytes, stamp
from vocable.voices.bundled import NO_BUNDLE, Bundle
from vocable.voices.contents import MAX_CLIP_S, MIN_CLIP_S
from vocable.voices.voice import Voice, key_of, named_voice, voice_of

_OPEN_CLIPS = 256  # about a megabyte each

ReadPrompt = Callable[[AudioSource, float, float, bool], tuple[str, Clip]]


class AssignedVoice(NamedTuple):
    """A row's voice, and where it came from."""

    voice: Voice
    clip: str | None = None  # its file, if it has one
    source_hash: str = ""  # `VoiceAssigner.source_hash`, as it was when the voice was read


@dataclass(frozen=True)
class VoiceAssigner:
    """The chooser of each row's voice.

    A row's own voice comes first. Rows without one are dealt one of the defaults.
    The `rendering_voice` turns every row's tokens into sound, whichever voice they continue.
    """

    voices: Sequence[AssignedVoice] = ()
    pool: Sequence[Row] = ()
    rendering_voice: AssignedVoice | None = None
    needs_voices: bool = False  # whether a row without any is a mistake
    bundle: Bundle = NO_BUNDLE

    def settings(self) -> dict[str, Any]:
        rendering = self.rendering_voice
        voices = [one.voice for one in self.voices]
        if self.bundle.labels and not (voices or self.pool):  # the model's identity omits them
            voices = [named_voice(None, self.bundle)]
        dealt = [f"{key_of(voice)} {voice.transcript}" for voice in voices]
        dealt += [
            str(digest_of(row._replace(prompt_text=None) if _is_listed(row) else row))
            for row in self.pool
        ]
        return {
            "the default voices' checksum": zlib.crc32(ascii(dealt).encode()) if dealt else None,
            "--prompt-speech-path's checksum": rendering and key_of(rendering.voice)[:12],
        }

    def assign(
        self, row: Row, seed: int, read: ReadPrompt, *, at_16_khz: bool, renders: bool
    ) -> AssignedVoice:
        if row.prompt_audio or row.voice:
            return _own(row, at_16_khz, read, self.bundle)
        if row.prompt_tokens is None and row.foreign_tokens:
            raise InputError(
                f"The row's {row.foreign_tokens} mean other sounds to this model, and it has no "
                "prompt_audio or voice to use instead. Give one, or the --model that made them."
            )
        if row.prompt_tokens is None and row.prompt_text:
            raise InputError("The row has a prompt_text, but no prompt_audio in which it is said.")
        if dealt := self._deal(row, seed):
            return _own(dealt, at_16_khz, read, self.bundle) if isinstance(dealt, Row) else dealt
        if row.prompt_tokens is not None and renders and not self.rendering_voice:
            raise InputError("The row has prompt tokens, but no prompt_audio or voice to speak in.")
        if row.prompt_tokens is None and self.needs_voices:
            raise InputError("The row has no voice, as others do. Give it one, or use --voice.")
        return AssignedVoice(named_voice(None, self.bundle))

    def source_hash(self, row: Row, seed: int) -> str:
        """Of the clip or saved voice that the row or the pool names. The rest are in `settings`."""
        naming = row if row.prompt_audio or row.voice else self._deal(row, seed)
        if not isinstance(naming, Row):
            return ""
        if naming.prompt_audio:
            return _with_listed_transcript(hash_source(naming.prompt_audio.source), naming)
        try:
            return _named(naming.voice or "", self.bundle).source_hash
        except VocableError:
            return ""

    def _deal(self, row: Row, seed: int) -> AssignedVoice | Row | None:
        if not (count := len(self.voices) + len(self.pool)):
            return None
        index, num_voices = draw(seed, row.id, "voice") % count, len(self.voices)
        return self.voices[index] if index < num_voices else self.pool[index - num_voices]


def _is_listed(row: Row) -> bool:
    """Whether a clip's transcript is from its folder's list, and not from its own .txt."""
    return bool(row.text_file and not row.text_file[:-4].endswith(row.id))


def _with_listed_transcript(hashed: str, row: Row) -> str:
    return hash_with_transcript(hashed, row.prompt_text if _is_listed(row) else None)


def _named(name: str, bundle: Bundle) -> AssignedVoice:
    voice = named_voice(name, bundle)
    return AssignedVoice(voice, None, hash_bytes(ascii([key_of(voice), voice.transcript]).encode()))


def _own(row: Row, at_16_khz: bool, read: ReadPrompt, bundle: Bundle) -> AssignedVoice:
    if row.prompt_audio and row.voice:
        raise InputError("The row has both a voice and a prompt_audio; it can have only one.")
    if row.prompt_audio:
        assert row.prompt_audio.source is not None
        opened = open_clip_voice(row.prompt_audio.source, row.prompt_text, at_16_khz, read)
        return opened._replace(source_hash=_with_listed_transcript(opened.source_hash, row))
    assert row.voice
    return _named(row.voice, bundle)


def open_clip_voice(
    source: AudioSource, transcript: str | None, at_16_khz: bool, read: ReadPrompt = read_prompt
) -> AssignedVoice:
    if isinstance(source, str):
        return _open_file(source, transcript, at_16_khz, read, stamp(source))._replace(clip=source)
    return _open(source, transcript, at_16_khz, read)


def _open(
    source: AudioSource, transcript: str | None, at_16_khz: bool, read: ReadPrompt, _stamp: int = 0
) -> AssignedVoice:
    hashed, clip = read(source, MIN_CLIP_S, MAX_CLIP_S, at_16_khz)
    return AssignedVoice(voice_of(clip, transcript), None, hashed)


_open_file = lru_cache(_OPEN_CLIPS)(_open)
