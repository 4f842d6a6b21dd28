"""How fast each part trains at the settings of `vocable tune`, on random tokens and mels."""

import time
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from vocable.devices import describe
from vocable.models.checkpoint.load import load_checkpoint
from vocable.models.constants import (
    FRAMES_PER_TOKEN,
    NUM_CODES,
    NUM_MELS,
    SPEAKER_WIDTH,
    TOKENS_PER_S,
)
from vocable.training import workers
from vocable.training.checkpointer import Checkpointer
from vocable.training.sampler import Position
from vocable.tuning.config import Hardware, TuneConfig
from vocable.tuning.examples import Example, Examples
from vocable.tuning.run import new_tuner
from vocable.tuning.trainer import Tuner

_GPU_ROWS, _CPU_ROWS = 512, 2
_CLIP_S, _TEXT_TOKENS_PER_S, _TEXT_IDS = (2, 15), 3.5, 256


def measure(
    rows: int | None = None,
    model: str = "standin",
    device: str | None = None,
    dtype: str | None = None,
    gpu_memory: float | None = None,
) -> Iterator[dict[str, Any]]:
    hardware, config = Hardware.choose(device, dtype, gpu_memory), TuneConfig()
    base, place, is_cuda = load_checkpoint(model), hardware.device, hardware.device.type == "cuda"
    yield {"model": model, "device": describe(place), "torch": str(torch.__version__)}
    with TemporaryDirectory() as scratch, workers.working_on(place):
        folder, random = Path(scratch), np.random.default_rng(0)
        count = rows or (_GPU_ROWS if is_cuda else _CPU_ROWS)
        examples = Examples([_example(folder / str(i), random) for i in range(count)], [], {})
        for name in config.parts:
            hardware.clear()
            if is_cuda:
                torch.cuda.reset_peak_memory_stats(place)
            keeper = Checkpointer(folder, config.max_duration)
            first, later = _speeds(new_tuner(name, base, examples, config, hardware, keeper))
            yield {f"tune_{name}_x": round(later, 2), f"tune_{name}_first_epoch_x": round(first, 2)}
            if is_cuda:
                yield {f"tune_{name}_peak_gib": round(torch.cuda.max_memory_reserved() / 2**30, 1)}


def _example(path: Path, random: np.random.Generator) -> Example:
    tokens = random.integers(NUM_CODES, size=round(random.uniform(*_CLIP_S) * TOKENS_PER_S))
    mel = random.normal(-5, 2, (FRAMES_PER_TOKEN * len(tokens), NUM_MELS)).astype(np.float32)
    safetensors.numpy.save_file({"mel": mel}, path)
    duration_s, vector = len(tokens) / TOKENS_PER_S, np.ones(SPEAKER_WIDTH, np.float32)
    text_ids = random.integers(_TEXT_IDS, size=round(duration_s * _TEXT_TOKENS_PER_S)).tolist()
    return Example(path.name, "", "", None, [], text_ids, tokens, vector, path, duration_s)


def _speeds(tuner: Tuner) -> tuple[float, float]:
    """In the first epoch, which warms up and captures graphs, and in the run's others.

    Reading and drawing count. Validation and saving are left out.
    """

    def learn(first: int, end: float) -> float:
        sums, audio_s, started_at = torch.zeros(()), 0.0, time.perf_counter()
        steps = tuner.sampler.steps(Position(epochs=first))
        for step in takewhile(lambda step: step.before.epochs < end, steps):
            audio_s += (step_s := tuner.sampler.duration_of(step))
            sums = sums + tuner.learn([*tuner.batches(step.plans)], step_s, step.before)
        tuner.losses(sums.tolist())  # which waits for the device, and refuses a diverged run
        return audio_s / (time.perf_counter() - started_at)

    return learn(0, 1), learn(1, tuner.epochs)
