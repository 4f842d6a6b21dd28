"""What a job's readers do with a row's audio. Nothing here imports torch."""

import numpy as np

from vocable.audio.clip import AudioSource, Clip, load_clip
from vocable.jobs.hashes import hash_bytes, hash_file

RATE = 16_000


def hash_source(source: AudioSource | None) -> str:
    """Empty if there is nothing to read."""
    if isinstance(source, tuple):
        return hash_bytes(f"{source[1]} ".encode() + np.asarray(source[0]).tobytes())
    if not source:
        return ""
    return hash_bytes(source) if isinstance(source, bytes) else hash_file(source)


def hash_with_transcript(hashed: str, transcript: str | None) -> str:
    """A transcript that a folder gives its clip counts with the audio, and not in the digest.

    So an edit shows, and the jobs that were stored without such transcripts still match.
    """
    return hash_bytes(ascii([hashed, transcript]).encode()) if hashed and transcript else hashed


def read_hashed(source: AudioSource, min_s: float, max_s: float) -> tuple[str, np.ndarray]:
    return hash_source(source), read_wave(source, min_s, max_s)


def read_wave(source: AudioSource, min_s: float, max_s: float) -> np.ndarray:
    return load_clip(source, min_duration_s=min_s, max_duration_s=max_s).at(RATE)


def read_prompt(
    source: AudioSource, min_s: float, max_s: float, at_16_khz: bool
) -> tuple[str, Clip]:
    """With `at_16_khz`, it is cut to 16 kHz first, as the original's dataset script does."""
    hashed = hash_source(source)
    if at_16_khz:
        source = read_wave(source, min_s, max_s), RATE
    clip = load_clip(source, min_duration_s=min_s, max_duration_s=max_s)
    _ = clip.digest, clip.waves  # they travel with it
    return hashed, clip
