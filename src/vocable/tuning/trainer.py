"""Fine-tuning's part in the training loop: validation, stopping early, and the weights to keep."""

import logging
import math
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vocable.jobs.progress import Progress, warn
from vocable.jobs.team import rank_and_size
from vocable.models.trainable.rows import Packed
from vocable.training import workers
from vocable.training.checkpointer import Checkpointer
from vocable.training.graphs import Graphs
from vocable.training.monitor import Monitor
from vocable.training.optimizer import diverged
from vocable.training.sampler import BatchPlan, BatchSampler, Position
from vocable.training.trainer import Trainer
from vocable.tuning.examples import Example, Examples
from vocable.tuning.parts import TITLES, Part

_CHECKS_PER_EPOCH, _MOST_STEPS_APART = 4, 500
_PATIENCE = 4  # validations without a better loss
_HELD_OUT_BATCH_S = 40  # not the run's own, so that its draws outlast a change of that

Drawn = tuple[Any, int]  # a network's input, and the seed of its dropout
note = logging.getLogger("vocable.tuning").info


class Point(NamedTuple):
    """One validation. The order of the fields is stored."""

    step: int
    held_out: float
    training: float | None  # since the one before


class Tuned(NamedTuple):
    """What came of tuning one part."""

    weights: dict[str, Tensor]  # those that took gradients, by their names in the checkpoint
    curve: list[Point]
    kept: Point


@dataclass
class Tuner(Trainer[Drawn]):
    """The trainer of one `Part`, at a constant rate."""

    part: Part
    examples: Examples
    checkpointer: Checkpointer
    rate: float

    def __post_init__(self) -> None:
        self._curve: list[Point] = []
        self._best: dict[str, Tensor] = {}
        self._recent: list[Tensor] = []  # the steps' losses since the last validation
        self._graphs = Graphs(self._backward) if self.optimizer.device.type == "cuda" else None

    def tune(self, save_every_s: float, progress: Progress) -> Tuned:
        """A finished part's checkpoint has only the weights that it ended with."""
        saved, title = self.checkpointer, TITLES[self.part.name]
        if saved.checkpoint:
            try:
                self._curve = [Point(int(a), float(b), c) for a, b, c in saved.facts["curve"]]
                is_finished, _ = saved.facts["is_finished"], self._curve[0]
            except (LookupError, TypeError, ValueError):
                raise saved.unusable() from None
            if is_finished:
                with workers.warning_from_leader_only():
                    if saved.facts.get("pace") != self._pace:
                        warn(
                            f"The {title} is already tuned, with other --epochs or another "
                            f"--learning-rate. To tune it again, delete {str(saved.folder)!r}."
                        )
                return self._result(saved.take(self.optimizer.weights))
            like_best = self.optimizer.weights if self.part.stops_early else {}
            self.optimizer.restore(tensors := saved.take(self._state(like_best)))
            self._best = {name: tensors[f"best.{name}"].clone() for name in like_best}
            del tensors  # or the file would stay mapped, and on the disk, after the next save
        with workers.warning_from_leader_only():
            start = saved.resume()
        if rank_and_size()[0] == 0:
            self.monitor = Monitor(saved.folder, start, note, {})
            going_on = f", from step {start.steps:,}" if start.steps else ""
            note(f"Tuning the {title} for about {self.steps_left(start):,} steps{going_on}.")
        if not self._curve:
            self._validate(start)
        end = self.run(start, save_every_s, progress, f"Tuning the {title}")
        if self._curve[-1].step < end.steps:
            self._validate(end)
        weights = self._best or self._weights({})
        if self.monitor:
            saved.save(weights, end, curve=self._curve, is_finished=True, pace=self._pace)
            if self._has_stalled:
                note(f"The {title} stops early, and keeps its weights of step {self._kept.step:,}.")
        return self._result(weights)

    def is_due(self, position: Position) -> bool:
        return super().is_due(position) and not self._has_stalled

    def batches(self, plans: Iterable[BatchPlan]) -> Generator[Drawn, None, None]:
        return (self._draw(self.examples.trained, plan) for plan in plans)

    def rate_at(self, position: Position) -> float:
        return self.rate

    def learn(self, batches: Sequence[Drawn], audio_s: float, position: Position) -> Tensor:
        losses, graphs, pack = [], self._graphs, self.part.network.pack
        for batch, seed in batches:
            torch.manual_seed(seed)
            losses.append(
                graphs(pack(batch, graphs.fit)) if graphs else self._backward(pack(batch))
            )
        self.optimizer.descend(self.rate)
        self._recent.append(loss := torch.stack(losses).sum())
        return torch.stack([loss, torch.ones_like(loss)])

    def losses(self, sums: list[float]) -> dict[str, float]:
        return {"training": _finite(sums[0] / sums[1])}

    def end_step(self, position: Position, is_end: bool, is_save_due: bool) -> None:
        if position.steps % self._steps_apart == 0:
            self._validate(position)
        if is_save_due:
            _finite(float(sum(self._recent)))
            state = self._state(self._best)
            self.checkpointer.save(state, position, curve=self._curve, is_finished=False)

    @property
    def _pace(self) -> list[float]:
        return [self.epochs, self.rate]

    @cached_property
    def _steps_apart(self) -> int:
        return min(math.ceil(self.steps_in(0) / _CHECKS_PER_EPOCH), _MOST_STEPS_APART)

    @property
    def _kept(self) -> Point:
        stops_early, curve = self.part.stops_early, self._curve
        return min(curve, key=lambda point: point.held_out) if stops_early else curve[-1]

    @property
    def _has_stalled(self) -> bool:
        return self._kept in self._curve[:-_PATIENCE]

    def _validate(self, position: Position) -> None:
        """Every time with the same draws. Each worker takes a share of the batches."""
        held_out, network, (rank, size) = self.examples.held_out, self.part.network, rank_and_size()
        durations = np.array([one.duration_s for one in held_out])
        batches = BatchSampler(durations, _HELD_OUT_BATCH_S, 0, 1).batches(0)
        batches *= math.ceil(self.part.fewest_draws / len(held_out))
        sums = torch.zeros(4, device=self.optimizer.device)
        sums[2], sums[3] = sum(self._recent), len(self._recent)
        network.eval()
        with torch.no_grad():
            for number in range(rank, len(batches), size):
                batch, _ = self._draw(held_out, BatchPlan(batches[number], (number,)))
                losses = self._losses(network.pack(batch))
                sums[0] += losses.sum()
                sums[1] += len(losses)
        network.train()
        total, count, recent, num_recent = map(_finite, workers.add_up(sums).tolist())
        point = Point(position.steps, total / count, recent / num_recent if num_recent else None)
        self._curve.append(point)
        self._recent.clear()
        if self.part.stops_early and self._kept is point:
            self._best = self._weights(self._best)
        if self.monitor:
            line = f"held-out loss {point.held_out:.4f}"
            self.monitor.add(position, {"loss/held_out": point.held_out}, line)

    def _draw(self, examples: Sequence[Example], plan: BatchPlan) -> Drawn:
        random = np.random.default_rng(plan.seed)
        batch = self.part.draw([examples[row] for row in plan.rows], random)
        return batch, int(random.integers(2**63))

    def _backward(self, packed: Packed) -> Tensor:
        num_batches = self.sampler.batches_per_step // rank_and_size()[1]
        loss = self._losses(packed).sum() / (packed.tensors[0] * num_batches)
        self.optimizer.backward(loss)
        return loss.detach()

    def _losses(self, packed: Packed) -> Tensor:
        device, dtype = self.optimizer.device, self.optimizer.dtype
        with torch.autocast(device.type, dtype, dtype != torch.float32, cache_enabled=False):
            return self.part.network.losses(packed)

    def _weights(self, into: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """On the host, in those tensors if there are any: gigabytes of new memory are slow."""
        return {
            name: into[name].copy_(w.detach()) if into else w.detach().to("cpu", copy=True)
            for name, w in self.optimizer.weights.items()
        }

    def _state(self, best: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return self.optimizer.state() | {f"best.{name}": t for name, t in best.items()}

    def _result(self, weights: dict[str, Tensor]) -> Tuned:
        named = {name.removeprefix("weights."): tensor for name, tensor in weights.items()}
        return Tuned(named, self._curve, self._kept)


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise diverged("its loss is")
    return loss
