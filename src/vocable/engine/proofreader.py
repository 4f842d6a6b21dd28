"""Listening to takes with Whisper, on a thread of its own."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from vocable.engine.faults import is_misread
from vocable.engine.job import Segment
from vocable.errors import SynthesisError
from vocable.models.whisper import Whisper
from vocable.text.reading import Reading
from vocable.text.segments import spoken


class Proofreader:
    def __init__(self, device: torch.device, sample_rate: int) -> None:
        self._device, self._sample_rate = device, sample_rate
        self._pool = ThreadPoolExecutor(1, "vocable-whisper")
        self._loading = threading.Lock()
        self._whisper: Whisper | None = None

    def load(self) -> None:
        """Call this on the caller's thread, where a failure can be raised."""
        with self._loading:
            self._whisper = self._whisper or Whisper(self._device)

    def close(self) -> None:
        self._whisper = None

    def __call__(self, segment: Segment, samples: np.ndarray) -> Future[bool]:
        return self._pool.submit(self._is_misread, segment, samples)

    def _is_misread(self, segment: Segment, samples: np.ndarray) -> bool:
        if not (whisper := self._whisper):
            raise SynthesisError("The engine is closed.")
        try:
            heard = whisper.transcribe(samples, self._sample_rate, segment.language)
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise SynthesisError(f"Whisper could not listen to the take: {reason}") from error
        reading = Reading(voice_language=segment.language)
        return is_misread(spoken(segment.text, reading), spoken(heard, reading))
