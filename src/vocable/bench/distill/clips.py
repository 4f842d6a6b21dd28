"""Speech for the distillation benchmarks: clips of 7 to 17 s, like most of LibriSpeech's."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from vocable.audio.decode import decode
from vocable.audio.encode import save
from vocable.audio.resample import resample
from vocable.distill.inputs.utterances import RATE
from vocable.models.checkpoint.folder import MINI

_NUM_THREADS = 8


def clip(random: np.random.Generator) -> np.ndarray:
    """The packaged voices' speech from a random place, with a length and noise of its own."""
    turned = np.roll(_speech(), random.integers(len(_speech())))
    wave = np.resize(turned, random.integers(7 * RATE, 17 * RATE))
    return wave + 0.003 * random.standard_normal(len(wave), np.float32)


def write_clips(folder: Path, count: int, random: np.random.Generator) -> np.ndarray:
    """FLAC files numbered from 0. Returns their lengths in samples."""

    def write(index: int, own: np.random.Generator) -> int:
        save(folder / f"{index}.flac", wave := clip(own), RATE)
        return len(wave)

    folder.mkdir()
    with ThreadPoolExecutor(_NUM_THREADS) as pool:
        return np.array([*pool.map(write, range(count), random.spawn(count))])


@cache
def _speech() -> np.ndarray:
    return np.concatenate([resample(*decode(p), RATE) for p in sorted(MINI.glob("*/*.wav"))])
