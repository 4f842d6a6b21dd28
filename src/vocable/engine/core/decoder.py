"""The local token source: continuous batching of the language model over a paged cache."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from vocable.engine.alignment import MAX_HEADS, MAX_TEXT_TOKENS
from vocable.engine.core.device_stream import DeviceStream
from vocable.engine.core.graphs import GraphRunner
from vocable.engine.core.limit import AdaptiveLimit
from vocable.engine.core.pages import Allocation, PageAllocator
from vocable.engine.faults import NotFiniteError
from vocable.engine.job import Job
from vocable.errors import SynthesisError, VocableError
from vocable.kernels.decoding import MAX_WINDOW, NOT_FINITE, PAGE_TOKENS, Counter, Slots, Watch
from vocable.kernels.packing import Member, Packing, count_blocks, upload
from vocable.models.lm import LanguageModel
from vocable.models.runner import Runner

_DECODE_BUCKETS = (1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 320, 384, 448, 512)
_PREFILL_BUCKETS = (128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192)
_GENTLE_PREFILL = 2048  # rows; few enough not to hold up a stream
# Replayed on a GPU before their tokens are read back. Each burst costs the host a few milliseconds,
# so a crowd that no one is listening to takes long ones.
_BURST_STEPS, _LONG_BURST_STEPS, _CROWD = 4, 16, 32

_Batch = list[tuple[Job, Allocation]]


def _speech(job: Job) -> list[int]:
    """The speech tokens that the next one continues."""
    return job.prompt_tokens() + job.drawn


def _num_watched(job: Job) -> int:
    """The text tokens on which the job's attention is recorded."""
    script = job.segment.script
    return len(script.letters) if script and script.calibration.heads else 0


def _in_order(results: np.ndarray, batch: _Batch, steps: int) -> np.ndarray:
    """A burst's attention as [rows, steps, text tokens]. The trace has it by position."""
    firsts = np.array([[allocation.next_position] for _, allocation in batch])
    return results[(firsts + np.arange(steps)) % len(results), np.arange(len(batch))[:, None], 1:]


class Decoder:
    """The stage that runs the language model on a batch of jobs, a burst of steps at a time.

    A job that a more urgent one preempts is later prefilled again from its tokens.
    """

    def __init__(self, lm: LanguageModel, run: Runner, num_slots: int, num_pages: int) -> None:
        self._lm, self._run, self._device = lm, run, lm.placement.device
        self._device_stream: DeviceStream[tuple[_Batch, int]] = DeviceStream(
            self._device, urgent=True
        )
        is_cuda = self._device.type == "cuda"
        self._few_steps, self._most_steps = (_BURST_STEPS, _LONG_BURST_STEPS) if is_cuda else (1, 1)
        self._max_rows = AdaptiveLimit(num_slots)
        self._max_prefill = AdaptiveLimit(_PREFILL_BUCKETS[-1])
        self._buckets = [bucket for bucket in _DECODE_BUCKETS if bucket <= num_slots]
        self._pages = PageAllocator(num_slots, num_pages)
        self._allocations: dict[Job, Allocation] = {}
        self._failed: list[Job] = []
        self._heads: Sequence[tuple[int, int]] = ()
        with self._device_stream.entered():
            self._cache = lm.new_cache(num_pages + 1)
            self._state = Slots.empty(num_slots + 1, lm.num_classes, self._device)
            integers = partial(torch.zeros, dtype=torch.int64, device=self._device)
            self._table = integers(self._pages.table.shape)
            self._watched = integers(len(lm.layers), lm.num_kv_heads, 2)
            self._texts = integers(num_slots + 1, 2)
            shape = num_slots + 1, self._most_steps, MAX_HEADS, MAX_TEXT_TOKENS
            self._trace = torch.zeros(shape, device=self._device)

    @property
    def num_queued(self) -> int:
        return len(self._device_stream)

    def warm_up(self) -> None:
        if isinstance(self._run, GraphRunner):

            def work() -> None:
                self._prefill([([0], 0)])
                self._decode([0], self._few_steps)

            with self._device_stream.entered():
                self._run.rehearse(work, self._max_prefill.value)

    def advance(self, jobs: Sequence[Job], gently: bool) -> None:
        budget = min(self._max_prefill.value, _GENTLE_PREFILL if gently else _PREFILL_BUCKETS[-1])
        is_crowd = min(len(jobs), len(self._allocations)) >= _CROWD
        steps = self._most_steps if is_crowd and not gently else self._few_steps
        batch, to_prefill = self._allocate(jobs[: self._max_rows.value], budget, steps)
        lengths = [allocation.num_positions for _, allocation in to_prefill]
        is_prefill_full = sum(lengths) + max(lengths, default=0) > budget
        if is_prefill_full and len(batch) < len(jobs) and not gently:
            steps = 1  # a step costs much the same for any number of rows, and more are coming
        for _, allocation in batch:
            allocation.num_positions += steps
        try:
            with self._device_stream.entered():
                if self._pages.changed:
                    self._table.copy_(upload(self._pages.table, self._device))
                    self._pages.changed = False
                if to_prefill:
                    self._start(to_prefill)
                    to_prefill = []
                slots = [allocation.slot for _, allocation in batch]
                width = (
                    max((_num_watched(job) for job, _ in batch), default=0) if self._heads else 0
                )
                self._device_stream.send_back(self._decode(slots, steps, width), (batch, steps))
        except torch.OutOfMemoryError:
            at_fault = to_prefill or batch  # a failed prefill leaves the others as they were
            for job, _ in at_fault:
                self.release(job)
            if len(at_fault) == 1:
                self._failed.append(at_fault[0][0])
            elif to_prefill:
                self._max_prefill.lower(sum(lengths) // 2)
            else:
                self._max_rows.lower(len(batch) // 2)

    def collect(self) -> Iterator[tuple[Job, list[int] | VocableError, bool]]:
        while self._failed:
            yield self._failed.pop(), SynthesisError("The device is out of memory."), True
        num_codes = self._lm.num_codes
        for results, (batch, steps), _ in self._device_stream.arrivals():
            drawn = results[-steps:, :, 0].T.astype(np.int64).tolist()
            attention = _in_order(results, batch, steps) if results.shape[2] > 1 else results
            for i, ((job, allocation), row) in enumerate(zip(batch, drawn, strict=False)):
                if self._allocations.get(job) is not allocation:
                    continue
                tokens = [token for token in row if 0 <= token < num_codes]
                allocation.next_position += len(tokens)
                if width := _num_watched(job):
                    job.attention.append(attention[i, : len(tokens), :width])
                at_limit = len(job.drawn) + len(tokens) >= job.prompt.params.max_tokens
                if ended := at_limit or len(tokens) < len(row):
                    self.release(job)
                if NOT_FINITE in row:
                    yield job, NotFiniteError("The language model's numbers overflowed."), True
                else:
                    yield job, tokens, ended

    def release(self, job: Job) -> None:
        if allocation := self._allocations.pop(job, None):
            self._pages.free(allocation)

    def _allocate(
        self, jobs: Sequence[Job], prefill_budget: int, steps: int
    ) -> tuple[_Batch, _Batch]:
        """Make room for a burst of the first jobs. Returns them, and those that are new."""
        pages = self._pages
        batch: _Batch = []
        to_prefill: _Batch = []
        preemptible: list[Job] | None = None  # the least urgent last
        for i, job in enumerate(jobs):
            allocation = self._allocations.get(job)
            if allocation is None and to_prefill and prefill_budget <= 0:
                continue
            length = (
                allocation.num_positions if allocation else len(job.prompt.ids) + len(_speech(job))
            )
            if allocation is None and to_prefill and length > prefill_budget:
                prefill_budget = 0
                continue
            num_pages = pages.count(length + steps)
            # A new job leaves the others room to grow, or it would soon be preempted.
            needed = num_pages - allocation.num_pages if allocation else num_pages + 2 * len(batch)
            while len(pages.free_pages) < needed or not (allocation or pages.free_slots):
                if preemptible is None:
                    listed = set(jobs)
                    preemptible = [
                        *jobs,
                        *(other for other in self._allocations if other not in listed),
                    ]
                if len(preemptible) <= i + 1:
                    return batch, to_prefill
                self.release(preemptible.pop())
            if allocation is None:
                allocation = self._allocations[job] = pages.allocate(length)
                to_prefill.append((job, allocation))
                prefill_budget -= length
            pages.grow(allocation, num_pages)
            batch.append((job, allocation))
        return batch, to_prefill

    def _start(self, to_prefill: _Batch) -> None:
        """Cache all but the last id of each prompt. That one is the first decoding step's input."""
        lm, count = self._lm, len(to_prefill)
        counters = np.zeros((count, len(Counter)), np.int64)
        knobs = np.zeros((count, 3), np.float32)
        recent = np.zeros((count, MAX_WINDOW), np.int64)
        seen = np.zeros((count, lm.num_classes), bool)
        texts, prompts = np.zeros((count, 2), np.int64), []
        for i, (job, allocation) in enumerate(to_prefill):
            params, speech, done = job.prompt.params, _speech(job), len(job.drawn)
            *ids, last = job.prompt.ids + [token + lm.speech_offset for token in speech]
            prompts.append((ids, allocation.slot))
            allocation.next_position = len(ids)
            if (script := job.segment.script) and _num_watched(job):
                texts[i] = script.position, len(script.letters)
                self._watch(script.calibration.heads)
            counters[i] = (
                *(len(ids), done, 1, last - lm.speech_offset, params.min_tokens, params.max_tokens),
                *(params.barred, params.top_k, params.window, params.max_repeats, job.segment.seed),
            )
            knobs[i] = params.temperature, params.top_p, params.penalty
            recent[i, np.arange(done)[-MAX_WINDOW:] % MAX_WINDOW] = job.drawn[-MAX_WINDOW:]
            seen[i, speech] = True
        slots = upload(np.array([allocation.slot for _, allocation in to_prefill]), self._device)
        arrays: tuple[np.ndarray, ...] = counters, knobs, recent, seen, texts
        for tensor, rows in zip((*self._state, self._texts), arrays, strict=True):
            tensor[slots] = upload(rows, self._device)
        self._prefill(prompts)

    def _watch(self, heads: Sequence[tuple[int, int]]) -> None:
        """Every job of an engine names the same heads."""
        if heads != self._heads:
            watched = np.zeros(self._watched.shape, np.int64)
            for channel, (layer, head) in enumerate(heads):
                group, member = divmod(head, self._lm.num_heads // self._lm.num_kv_heads)
                watched[layer, group] = watched[layer, group, 0] | 1 << member, channel
            self._watched.copy_(upload(watched, self._device))
            self._trace.zero_()
            self._heads = heads

    def _prefill(self, prompts: Sequence[tuple[list[int], int]]) -> None:
        lengths = [len(ids) for ids, _ in prompts]
        size = self._run.fit(_PREFILL_BUCKETS, sum(lengths), sum(map(count_blocks, lengths)))
        rows = np.zeros((3, size.rows), np.int64)  # ids, positions and cells
        members, start = [], 0
        for ids, slot in prompts:
            at = np.arange(len(ids))
            cells = self._pages.table[slot, at // PAGE_TOKENS] * PAGE_TOKENS + at % PAGE_TOKENS
            rows[:, start : start + len(ids)] = ids, at, cells
            members.append(Member(start, len(ids), chunk=1))
            start += len(ids)
        packing = Packing.build(members, size.blocks, self._device)
        self._run(self._fill_cache, upload(rows, self._device), packing)

    def _fill_cache(self, rows: Tensor, packing: Packing) -> Tensor:
        self._lm.prefill(rows[0], rows[1], rows[2], packing, self._cache)
        return rows

    def _decode(self, slots: Sequence[int], steps: int, width: int = 0) -> Tensor:
        """One burst: [most steps, rows, the class drawn, then attention on `width` text tokens].

        Its classes come last.
        """
        num_rows = self._run.fit(self._buckets, len(slots)).rows
        rows = np.zeros((1 + self._most_steps, num_rows), np.int64)
        rows[0, : len(slots)] = slots
        done = self._run(self._step, upload(rows, self._device), times=steps)
        if not width:
            return done[1:, :, None]
        attention = self._trace[..., :width][done[0]].mean(2).transpose(0, 1)
        return torch.cat([done[1:, :, None], attention * (MAX_HEADS / len(self._heads))], 2)

    def _step(self, rows: Tensor) -> Tensor:
        """`rows` holds the slots, then the latest steps' classes. Those move up by one."""
        lm, slots = self._lm, rows[0]
        counters = self._state.counters[slots]
        positions = counters[:, Counter.POSITION].contiguous()
        pages, watch = self._table[slots], Watch(self._watched, self._texts, self._trace, slots)
        hidden = lm.decode(counters[:, Counter.LAST], positions, pages, self._cache, watch)
        drawn = lm.ops.sample(lm.logits(hidden), self._state, slots, lm.num_codes)
        rows[1:] = torch.cat([rows[2:], drawn[None]])
        return rows
