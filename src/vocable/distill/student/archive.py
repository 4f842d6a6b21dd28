"""A run's folder: going on from its checkpoint, and saving to it."""

import secrets
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from vocable.distill.stages import warn
from vocable.distill.student import checkpoints
from vocable.distill.student.learner import Learner
from vocable.distill.student.plan import Position
from vocable.distill.student.recogniser import Recogniser
from vocable.errors import InputError, ModelError
from vocable.models.checkpoint.stored import Stored

_DESCRIBED = {"data": "other utterances or transcripts", "codes": "another quantizer's codes"}


class Archive:
    def __init__(self, folder: Path, max_duration: float, keep: int) -> None:
        self.folder, self._max_duration, self._keep = folder, max_duration, keep
        self._settings: dict[str, Any] = {}
        self._stored: Stored | None = None
        self._facts: dict[str, Any] = {"run": secrets.token_hex(8)}
        self.pieces: Tokenizer | None = None
        self.position = Position()
        if (path := folder / checkpoints.LATEST).exists():
            self._open(path)
        elif folder.is_dir() and checkpoints.epochs_in(folder):
            raise InputError(
                f"{str(folder)!r} has epochs but no {path.name} to go on from. Use another folder."
            )

    def confirm(self, settings: dict[str, Any]) -> None:
        self._settings |= settings
        for name, value in settings.items():
            if self._stored and (earlier := self._facts["settings"].get(name)) != value:
                what = _DESCRIBED.get(name, f"{name} {earlier!r}, not {value!r}")
                raise InputError(
                    f"The run in {str(self.folder)!r} was begun with {what}. Use another folder."
                )

    def restore(self, learner: Learner) -> None:
        if self._stored:
            self._stored.check({name: tuple(t.shape) for name, t in learner.state().items()})
            learner.restore(self._stored.tensors)
            self._stored = None

    def save(self, learner: Learner, recogniser: Recogniser, position: Position) -> None:
        facts = {
            "settings": self._settings,
            "position": position._asdict(),
            "max_duration": self._max_duration,
        }
        path = self.folder / checkpoints.LATEST
        checkpoints.write(path, learner.state(), self._described(recogniser) | facts)

    def save_epoch(self, recogniser: Recogniser, epoch: int) -> None:
        path = checkpoints.epoch_path(self.folder, epoch)
        checkpoints.write(path, recogniser.network.state_dict(), self._described(recogniser))
        for old in checkpoints.epochs_in(self.folder)[: -self._keep]:
            checkpoints.epoch_path(self.folder, old).unlink()

    def _described(self, recogniser: Recogniser) -> dict[str, Any]:
        return recogniser.facts() | {"run": self._facts["run"]}

    def _open(self, path: Path) -> None:
        self._stored, self._facts = checkpoints.read(path)
        match self._facts:
            case {
                "run": str(),
                "settings": dict(),
                "pieces": str(pieces),
                "position": {"steps": int(steps), "epochs": int(epochs), "batches": int(batches)},
                "max_duration": max_duration,
            }:
                self.position = Position(steps, epochs, batches)
                self.pieces = Tokenizer.from_str(pieces)
            case _:
                raise ModelError(f"{path} is not a checkpoint to go on from.")
        if batches and max_duration != self._max_duration:
            self.position = self.position._replace(batches=0)
            warn(f"Epoch {epochs + 1} starts over, since another max_duration makes other batches.")
