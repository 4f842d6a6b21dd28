"""What a job's readers do with a row's audio. Nothing here imports torch."""

import numpy as np

from vocable.audio.clip import AudioSource, Clip, load_clip

RATE = 16_000


def read_wave(source: AudioSource, min_s: float, max_s: float) -> np.ndarray:
    return load_clip(source, min_duration_s=min_s, max_duration_s=max_s).at(RATE)


def read_prompt(source: AudioSource, min_s: float, max_s: float, narrow: bool) -> Clip:
    """With `narrow`, it is cut to 16 kHz first, as the original's dataset script does."""
    if narrow:
        source = read_wave(source, min_s, max_s), RATE
    clip = load_clip(source, min_duration_s=min_s, max_duration_s=max_s)
    _ = clip.digest, clip.waves  # they travel with it
    return clip
