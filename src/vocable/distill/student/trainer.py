"""The student's part in the training loop: its losses, schedules and development set."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vocable.distill.inputs.utterances import Utterance
from vocable.distill.stages import note
from vocable.distill.student.checkpointer import StudentCheckpointer
from vocable.distill.student.config import TrainConfig
from vocable.distill.student.decoding import score_student
from vocable.distill.student.loading import Batch, Loader
from vocable.distill.student.recogniser import Recogniser
from vocable.jobs.progress import Progress, warn
from vocable.jobs.team import rank_and_size
from vocable.models.judges.error_rate import pooled
from vocable.models.transducer.codebook_loss import CHANCE
from vocable.training import workers
from vocable.training.monitor import Monitor
from vocable.training.sampler import BatchPlan, Position
from vocable.training.trainer import Trainer

_SIMPLE_SCALE = 0.5
_STEPS_PER_S = 25
_AGAINST_CHANCE = ["Multiline", ["loss/codebook", "loss/codebook_chance"]]
_LAYOUT = {"Distillation": {"Codebook loss": _AGAINST_CHANCE}}


@dataclass(frozen=True)
class StudentTrained:
    """What `train` did."""

    epochs: int
    steps: int
    parameters: int
    losses: dict[str, float]  # over the last few steps; empty if there was nothing to do
    audio_x: float | None  # seconds of audio for each second


@dataclass
class StudentTrainer(Trainer[Batch]):
    """The trainer of an `Objective`."""

    config: TrainConfig
    loader: Loader
    recogniser: Recogniser
    checkpointer: StudentCheckpointer
    dev: Sequence[Utterance]

    def train(self, save_every_s: float, progress: Progress) -> StudentTrained | None:
        with workers.warning_from_leader_only():
            start = self.checkpointer.restore(self.optimizer, self.recogniser, self.is_due)
        if rank_and_size()[0] == 0:
            self.monitor = Monitor(self.checkpointer.folder, start, note, _LAYOUT)
            self._announce(start)
        end = self.run(start, save_every_s, progress, "Training")
        if not self.monitor:
            return None
        size = sum(weight.numel() for weight in self.recogniser.network.parameters())
        return StudentTrained(end.epoch, end.steps, size, self.monitor.losses, self.monitor.audio_x)

    def batches(self, plans: Iterable[BatchPlan]) -> Generator[Batch, None, None]:
        return self.loader.batches(plans, self.optimizer.device)

    def rate_at(self, position: Position) -> float:
        return self.config.schedule.rate_at(position.steps, position.epochs)

    def learn(self, batches: Sequence[Batch], audio_s: float, position: Position) -> Tensor:
        size, totals = self.config.schedule, []
        objective = self.optimizer.network
        for batch in batches:
            torch.manual_seed(batch.seed)
            sums = objective(batch, self.optimizer.dtype, size.guidance_at(position.steps))
            totals.append(torch.stack([value.detach().double() for value in sums]))
            loss = (
                _SIMPLE_SCALE * sums.simple
                + size.pruned_scale_at(position.steps) * sums.pruned
                + self.config.codebook_loss_scale * sums.codebook
            )
            self.optimizer.backward(loss * (rank_and_size()[1] / (audio_s * _STEPS_PER_S)))
        self.optimizer.descend(self.rate_at(position))
        total = torch.stack(totals).sum(0)
        return total.where(total.isfinite().all(), 0)

    def losses(self, sums: list[float]) -> dict[str, float]:
        simple, pruned, codebook, steps, codes = sums
        found = {"simple": simple / steps, "pruned": pruned / steps} if steps else {}
        return found | ({"codebook": codebook / codes, "codebook_chance": CHANCE} if codes else {})

    def end_step(self, position: Position, is_end: bool, is_save_due: bool) -> None:
        if self.monitor and (is_end or is_save_due):
            self.checkpointer.save(self.optimizer.state(), position, **self.recogniser.facts())
        if self.monitor and is_end:
            self.checkpointer.save_epoch(self.recogniser)
        if is_end and (rate := self._dev_error_rate()) is not None and self.monitor:
            line = f"{rate:.2%} WER on the development set"
            self.monitor.add(position, {"dev/word_error_rate": rate}, line)

    def _announce(self, start: Position) -> None:
        hours, noises = self.sampler.durations.sum() / 3600, len(self.loader.noises)
        num_steps, going_on = self.steps_left(start), f", from step {start.steps:,}"
        note(
            f"About {num_steps:,} steps on {len(self.sampler.durations):,} utterances "
            f"({hours:.2f} h) with {noises or 'no'} noises{going_on if start.steps else ''}."
        )
        if (total := start.steps + num_steps) < (needed := 3 * self.config.schedule.warm_steps):
            warn(
                f"A student of this size needs at least {needed:,} steps to recognise anything, "
                f"and this run ends after about {total:,}."
            )

    def _dev_error_rate(self) -> float | None:
        """Each worker scores a share, so that none waits long for another."""
        if not self.dev:
            return None
        rank, size = rank_and_size()
        self.recogniser.network.eval()
        rows = score_student(self.recogniser, self.dev[rank::size], 1)
        self.recogniser.network.train()
        total = pooled(row.counts for row in rows)
        counts = torch.tensor([total.errors, total.length], device=self.optimizer.device)
        errors, words = workers.add_up(counts).tolist()
        return errors / words if words else None
