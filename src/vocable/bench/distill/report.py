"""The speed of distillation: the quantizer alone, audio files to stored codes, and the student."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from vocable.bench.distill.clips import clip, write_clips
from vocable.bench.distill.quantizer import quantizer_speed
from vocable.bench.distill.student import student_speed
from vocable.devices import choose_device
from vocable.distill.coding import Coding
from vocable.distill.inputs.corpus import Corpus
from vocable.distill.inputs.utterances import RATE
from vocable.distill.stages import require_extra
from vocable.errors import VocableError
from vocable.jobs.progress import no_progress
from vocable.models.quantizer import train
from vocable.models.teacher import Teacher, describe_teacher

_GPU_ROWS, _CPU_ROWS = 4096, 2
_WARM_UP_ROWS = 128
_GPU_STEPS, _CPU_STEPS = 20, 1  # of training the quantizer


def measure(
    names: Sequence[str], rows: int | None = None, model: str = "standin", device: str | None = None
) -> Iterator[dict[str, Any]]:
    place = choose_device(device)
    is_cuda = place.type == "cuda"
    name = torch.cuda.get_device_name(place) if is_cuda else str(place)
    yield {"device": name, "torch": str(torch.__version__)}
    if "quantizer" in names:
        yield quantizer_speed(place)
    num_rows = rows or (_GPU_ROWS if is_cuda else _CPU_ROWS)
    if "codes" in names:
        require_extra()
        with TemporaryDirectory() as folder:
            yield _codes(Path(folder), model, num_rows, place)
    if "student" in names:
        require_extra()
        with TemporaryDirectory() as folder:
            yield student_speed(Path(folder), num_rows, place)


def _codes(folder: Path, name: str, num_rows: int, device: torch.device) -> dict[str, Any]:
    """Loading the teacher is not timed, and it is warmed up on clips of other lengths."""
    random, audio = np.random.default_rng(0), folder / "audio"
    lengths = write_clips(audio, num_rows, random)
    others = [clip(random) for _ in range(min(_WARM_UP_ROWS, num_rows))]
    teacher = Teacher(describe_teacher(name, None), device)
    frames = torch.cat(teacher.embed(others)).half().cpu()
    steps = _GPU_STEPS if device.type == "cuda" else _CPU_STEPS
    train(frames, 8, device, steps=steps).save(folder / "quantizer.pt")

    started_at = time.perf_counter()
    coding = Coding(Corpus(audio), folder / "quantizer.pt", name, None, 5, device)
    coding.teacher = teacher
    summary = coding.run(folder / "codes", no_progress)
    elapsed_s = time.perf_counter() - started_at
    if not summary or summary.made_now != num_rows:
        raise VocableError(f"The benchmark did not code all of its files: {summary}.")
    audio_s, num_frames = int(lengths.sum()) / RATE, int(((lengths - 80) // 320).sum())
    num_bytes = sum(path.stat().st_size for path in (folder / "codes").glob("*.h5"))
    return {
        "teacher": name,
        "audio_s": round(audio_s, 1),
        "codes_x": round(audio_s / elapsed_s, 2),
        "stored_bytes_per_frame": round(num_bytes / num_frames, 2),
    }
