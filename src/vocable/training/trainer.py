"""The training loop, which the student and fine-tuning share."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import islice, takewhile, tee
from typing import Generic, TypeVar

import torch
from torch import Tensor
from torch.distributed import Store

from vocable.jobs.progress import Progress
from vocable.jobs.team import rank_and_size
from vocable.training import workers
from vocable.training.monitor import Monitor
from vocable.training.optimizer import Optimizer
from vocable.training.sampler import BatchPlan, BatchSampler, Position, Step

Batch = TypeVar("Batch")

_RECORD_STEPS = 20


@dataclass
class Trainer(ABC, Generic[Batch]):
    """One worker's loop over a run's steps. A subclass says what is learnt, scored and saved."""

    sampler: BatchSampler
    optimizer: Optimizer
    store: Store | None  # where the workers met
    epochs: float  # the run ends at either of these
    steps: float
    monitor: Monitor | None = field(default=None, init=False)  # only the leader has one

    @abstractmethod
    def batches(self, plans: Iterable[BatchPlan]) -> Generator[Batch, None, None]: ...

    @abstractmethod
    def rate_at(self, position: Position) -> float: ...

    @abstractmethod
    def learn(self, batches: Sequence[Batch], audio_s: float, position: Position) -> Tensor:
        """Take a step, and return this worker's sums. `audio_s` is that of all workers' batches."""

    @abstractmethod
    def losses(self, sums: list[float]) -> dict[str, float]:
        """From the sums of all workers since the last record."""

    @abstractmethod
    def end_step(self, position: Position, is_end: bool, is_save_due: bool) -> None:
        """Score and save. `is_end` is of an epoch or the run. Only the leader is due to save."""

    def is_due(self, position: Position) -> bool:
        return position.epochs < self.epochs and position.steps < self.steps

    def steps_left(self, start: Position) -> int:
        """About how many steps are left. Epochs differ a little."""
        done = start.batches // self.sampler.batches_per_step
        by_epochs = (self.epochs - start.epochs) * self.steps_in(start.epochs) - done
        return int(max(0, min(by_epochs, self.steps - start.steps)))

    def steps_in(self, epoch: int) -> int:
        return math.ceil(len(self.sampler.batches(epoch)) / self.sampler.batches_per_step)

    def run(
        self, start: Position, save_every_s: float, progress: Progress, activity: str
    ) -> Position:
        position, num_steps = start, self.steps_left(start)
        sums, audio_s, saved_at = torch.zeros(()), 0.0, time.monotonic()
        with ExitStack() as stack:
            show = stack.enter_context(progress(activity, max(1, num_steps)))
            due = takewhile(lambda step: self.is_due(step.before), self.sampler.steps(start))
            for step, batches in self._with_batches(due, stack):
                step_s = self.sampler.duration_of(step)
                sums = sums + self.learn(batches, step_s, step.before)
                position, audio_s = step.after, audio_s + step_s
                is_end = not position.batches or not self.is_due(position)
                if is_end or position.steps % _RECORD_STEPS == 0:
                    workers.check_launcher(self.store)
                    self.optimizer.check()
                    losses = self.losses(workers.add_up(sums).tolist())
                    if self.monitor:
                        self.monitor.record(position, losses, audio_s, self.rate_at(step.before))
                    sums, audio_s = torch.zeros(()), 0.0
                is_late = not rank_and_size()[0] and time.monotonic() >= saved_at + save_every_s
                self.end_step(position, is_end, is_late)
                saved_at = time.monotonic() if is_late else saved_at
                show(min(position.steps - start.steps, num_steps))
        return position

    def _with_batches(
        self, steps: Iterator[Step], stack: ExitStack
    ) -> Iterator[tuple[Step, list[Batch]]]:
        (rank, size), (steps, ahead) = rank_and_size(), tee(steps)
        plans = (plan for step in ahead for plan in step.plans[rank::size])
        batches = stack.enter_context(closing(self.batches(plans)))
        return ((step, list(islice(batches, len(step.plans) // size))) for step in steps)
