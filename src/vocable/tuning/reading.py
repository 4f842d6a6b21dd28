"""What a reading process does with a recording to tune on. Nothing here imports torch."""

from typing import NamedTuple

from vocable.audio.clip import AudioSource, Clip, load_clip
from vocable.audio.decode import describe
from vocable.corpus.recordings import RATE, hash_source
from vocable.errors import InputError
from vocable.voices.clips import trim

# The original's limits, but for its 60 s: the speech tokenizer hears no more than 30 at once.
_MIN_S, _MAX_S = 1, 30


class Recording(NamedTuple):
    """A clip, and its length without the silence at its ends."""

    clip: Clip
    sounding_s: float


def read_clip(source: AudioSource) -> tuple[str, Recording]:
    hashed = hash_source(source)
    clip = load_clip(source, min_duration_s=_MIN_S, max_duration_s=_MAX_S)
    if clip.sample_rate < RATE:
        raise InputError(
            f"{describe(source)} is sampled at {clip.sample_rate:,} Hz, and would teach the model "
            f"to sound muffled: {RATE:,} Hz are needed."
        )
    if (peak := abs(clip.samples).max()) > 1:
        clip = Clip(clip.samples / peak, clip.sample_rate)
    _ = clip.waves  # they travel with it
    return hashed, Recording(clip, trim(clip).duration_s)
