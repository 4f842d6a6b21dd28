"""Keeping finished takes on disk, so that a long text resumes and an edit costs little.

A take's file is named by a hash of all that decides its sound. It is only a cache: whatever is
missing or unreadable is made again.
"""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy

from vocable.engine.faults import EXPLANATIONS
from vocable.engine.job import Piece, Segment
from vocable.files import replacing

_VERSION = 1
_MAX_BYTES = 10 << 30  # 31 hours of speech


class Archive:
    def __init__(self, folder: Path, model: str) -> None:
        """`model` is a text that changes whenever the weights or their precision do."""
        self._folder, self._model = folder, model
        self._used: set[Path] = set()
        self._writable = True

    def __contains__(self, segment: Segment) -> bool:
        return os.path.isfile(self._path(segment))

    def load(self, segment: Segment) -> Piece | None:
        """A faulty take does not count if more retries are allowed than it had."""
        path = self._path(segment)
        try:
            with safetensors.safe_open(path, "np") as file:
                samples, tokens = file.get_tensor("samples"), file.get_tensor("tokens")
                notes = file.metadata()
            faults, num_takes = tuple(notes["faults"].split()), int(notes["takes"])
            intact = notes["sha256"] == _digest(samples) and set(faults) <= EXPLANATIONS.keys()
        except (OSError, KeyError, TypeError, ValueError, safetensors.SafetensorError):
            return None
        assert segment.checks
        if not intact or (faults and num_takes <= segment.checks.retries):
            return None
        with suppress(OSError):
            path.touch()
        return Piece(samples, tokens.tolist(), True, faults, num_takes)

    def save(self, segment: Segment, take: Piece) -> None:
        if not self._writable:
            return
        tensors = {"samples": take.samples, "tokens": np.array(take.tokens, np.int32)}
        notes = {
            "version": str(_VERSION),
            "faults": " ".join(take.faults),
            "takes": str(take.num_takes),
            "sha256": _digest(take.samples),
        }
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._path(segment)) as scratch:
                scratch.write_bytes(safetensors.numpy.save(tensors, notes))
        except OSError as error:
            self._writable = False
            logging.getLogger("vocable").warning(
                "This run cannot be resumed: %s: %s.", self._folder, error.strerror
            )

    def prune(self) -> None:
        """Drop the least recently used takes beyond the limit, but none of this text's."""
        with suppress(OSError):
            files = sorted((path.stat().st_mtime, path) for path in self._folder.glob("*.take"))
            excess = sum(path.stat().st_size for _, path in files) - _MAX_BYTES
            for _, path in files:
                if excess > 0 and path not in self._used:
                    excess -= path.stat().st_size
                    path.unlink()

    def _path(self, segment: Segment) -> Path:
        checks = segment.checks
        assert checks
        how = segment.seed, segment.speed, checks.stops_loops, checks.verify
        identity = repr([_VERSION, self._model, segment.voice._key, segment.source, how])
        path = self._folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.take"
        self._used.add(path)
        return path


def _digest(samples: np.ndarray) -> str:
    return hashlib.sha256(samples.tobytes()).hexdigest()
