"""The real scheduler with a simulated clock, and a card whose timings are those of an H100."""

import heapq
import random
from collections import Counter, deque
from itertools import count
from types import SimpleNamespace

import numpy as np
import torch

from vocable.engine.core.renderer import Renderer, _Batch
from vocable.engine.core.scheduler import Scheduler
from vocable.engine.core.worker import _POLL_S, _REPLAN_S
from vocable.engine.job import Job, JobState, Segment
from vocable.engine.playback import Playback
from vocable.engine.sources import Generate
from vocable.models.flow import Flow
from vocable.models.runner import Runner

REACH, NUM_SLOTS, NUM_SLICES = 20, 512, 12


class Queue:
    """Stands in for a `Lane`."""

    def __init__(self, world):
        self._world, self.work = world, deque()

    def __len__(self):
        return len(self.work)

    def push(self, duration_s, *result):
        start = self.work[-1][0] if self.work else self._world.now
        self.work.append((start + duration_s, (*result, duration_s)))

    def hold_up(self, delay_s):
        for i, (end, (*result, duration_s)) in enumerate(list(self.work)):
            self.work[i] = end + delay_s, (*result, duration_s + delay_s * (i == 0))

    def arrivals(self):
        while self.work and self.work[0][0] <= self._world.now:
            yield self.work.popleft()[1]


class Source:
    def __init__(self, world):
        self._world, self.queue, self._live = world, Queue(world), set()
        self.num_steps = 0

    @property
    def num_queued(self):
        return len(self.queue)

    def advance(self, jobs, gently):
        world, budget, batch = self._world, 2048 if gently else 8192, []
        for job in jobs[:NUM_SLOTS]:
            if job not in self._live and budget > 0:
                budget -= len(job.features.tokens) + 40
                self._live.add(job)
            if job in self._live:
                batch.append(job)
        self.queue.push(world.slowness * (0.0049 if world.renderer.num_queued else 0.0038), batch)
        world.renderer.queue.hold_up(world.slowness * 0.0021)
        self.num_steps += 4

    def collect(self):
        for batch, _ in self.queue.arrivals():
            for job in batch:
                if job in self._live:
                    left = job.prompt.params.max_tokens - len(job.tokens)
                    if left < 4:
                        self.release(job)
                    yield job, [0] * min(left, 4), left < 4

    def release(self, job):
        self._live.discard(job)


class TimedRenderer(Renderer):
    """The real costs, boundaries and pace. It makes one sample for each frame."""

    def __init__(self, world):
        flow = SimpleNamespace(
            device=torch.device("cpu"),
            dtype=torch.float16,
            lookahead_tokens=3,
            chunk_tokens=25,
            context_rows=2,
            buckets=Flow.buckets,
            prefixes=SimpleNamespace(is_compressible=False),
        )
        vocoder = SimpleNamespace(sample_rate=50, hop=1, look_ahead=REACH)
        super().__init__(
            flow, vocoder, Runner(), max_frames=16896, vocoder_frames=4096, prefix_bytes=0
        )
        self._world, self._num_slices = world, Counter()
        self._device_stream = self.queue = Queue(world)
        self._states.num_frames = self._num_kept

    def _num_kept(self, job):
        if job.num_rendered and self._world.keeps_states:
            return (len(job.features.tokens) + job.num_rendered) // 25 * 50
        is_saved = job.playback and self._world.saved_voices
        return (len(job.features.tokens) - 3) // 25 * 50 if is_saved else 0

    def submit(self, spans, sliced=False):
        cost = sum(self.cost(span.job, span.end) for span in spans)
        lengths = [2 * s.end - REACH * (not s.last) - max(0, 2 * s.start - REACH) for s in spans]
        duration_s = self._world.slowness * (0.02 + cost / 62_000)
        if sliced:
            self._num_slices[spans[0]] += 1
            duration_s, cost = duration_s / NUM_SLICES, 0
            lengths = lengths if self._num_slices[spans[0]] == NUM_SLICES else []
        self.queue.push(duration_s, np.zeros(sum(lengths)), _Batch(spans, lengths, cost))
        return True


class Caller:
    """Reads at once, and notes when a listener would have had nothing to play."""

    def __init__(self, world, num_segments, streamed, then, length=None, num_ahead=0):
        self._num_ahead = num_ahead
        self._world, self._then, self._open, self._length = world, then, deque(), length
        self._playback, self._window = (Playback(), 4) if streamed else (None, 2 * NUM_SLOTS)
        self._left = deque(range(num_segments))
        self._features = SimpleNamespace(tokens=range(world.random.randint(75, 150)))
        self._asked_at, self._dry_at = world.now, None
        self.first_audio_s = self.total_s = None
        self.audio_s = self.silence_s = 0.0
        self._top_up()

    def _top_up(self):
        world = self._world
        while self._left and len(self._open) < self._window:
            length = self._length or world.random.randint(75, 250)
            prompt = Generate([], False, SimpleNamespace(max_tokens=length))
            segment = Segment(self._left.popleft(), "", world.voice, prompt, 0)
            job = Job(segment, self._playback, self._num_ahead + len(self._open))
            job.state, job.features = JobState.DECODING, self._features
            self._open.append(job)
            world.scheduler.add(job, world.now)

    def read(self):
        now = self._world.now
        while self._open and self._open[0].output.ready():
            piece = self._open[0].output.get()
            if self._dry_at is None:
                self.first_audio_s, self._dry_at = now - self._asked_at, now
            self.silence_s += max(0, now - self._dry_at)
            self._dry_at = max(self._dry_at, now) + len(piece.samples) / 50
            self.audio_s += len(piece.samples) / 50
            if piece.last:
                self._open.popleft()
                self._top_up()
                if not self._open:
                    self.total_s = now - self._asked_at
                    self._then()


class World:
    def __init__(self, slowness=1, seed=0, saved_voices=True, keeps_states=True):
        self.saved_voices, self.keeps_states = saved_voices, keeps_states
        self.now, self.slowness, self.random = 0.0, slowness, random.Random(seed)
        self.voice = SimpleNamespace(_key="")
        self.source, self.renderer = Source(self), TimedRenderer(self)
        self.scheduler = Scheduler(self.source, self.renderer)
        self.streams, self._active, self._timers, self._ids = [], [], [], count()
        self.speak(48)  # as the engine's warm-up does
        self.stream()
        self.finish()
        self.streams.clear()

    def speak(self, num_segments=1, then=lambda: None, length=None, num_ahead=0):
        self._active.append(Caller(self, num_segments, False, then, length, num_ahead))
        return self._active[-1]

    def stream(self, num_segments=1, then=lambda: None, length=None):
        self._active.append(Caller(self, num_segments, True, then, length))
        self.streams.append(self._active[-1])
        return self._active[-1]

    def keep_streaming(self, num_callers, num_segments=1, pause_s=0.0):
        """Each caller asks again once it has all of its audio."""

        def ask():
            self.stream(num_segments, lambda: self._later(pause_s, ask))

        for _ in range(num_callers):
            self._later(self.random.uniform(0, pause_s), ask)

    def _later(self, delay_s, action):
        heapq.heappush(self._timers, (self.now + delay_s, next(self._ids), action))

    def run(self, duration_s):
        end = self.now + duration_s
        while self.now < end:
            self.step()

    def finish(self):
        end = self.now + 60 * self.slowness
        while self.scheduler.busy:
            assert self.now < end, "the work never ended"
            self.step()

    def step(self):
        num_renders = self.renderer.num_queued
        self.scheduler.collect(self.now)
        self.scheduler.deliver()
        if self.renderer.num_queued < num_renders:
            for caller in list(self._active):
                caller.read()
            self._active = [caller for caller in self._active if caller.total_s is None]
        while self._timers and self._timers[0][0] <= self.now:
            heapq.heappop(self._timers)[2]()
        wait_s = _POLL_S if self.scheduler.launch(self.now) else _REPLAN_S * self.slowness
        ends = [queue.work[0][0] for queue in (self.source.queue, self.renderer.queue) if queue]
        self.now = min([self.now + wait_s, *ends])
