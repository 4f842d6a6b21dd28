"""The caller's side of a request: it keeps a window of segments in the engine, and reads them."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future

import numpy as np

from vocable.engine.channel import Channel
from vocable.engine.job import Job, Piece, Prompt, Segment
from vocable.engine.playback import Playback
from vocable.engine.speech import Chunk

_STREAM_WINDOW = 4  # segments made ahead of a stream's reader


class Call:
    """One thread may `add` and `finish` while another reads."""

    def __init__(
        self,
        submit: Callable[[Job], None],
        sample_rate: int,
        *,
        window: int | None,
        num_ahead: int = 0,
    ) -> None:
        """Without a `window` it is a stream. `num_ahead` counts the caller's other segments."""
        self._submit, self._sample_rate, self._num_ahead = submit, sample_rate, num_ahead
        self._playback = None if window else Playback()
        self._window = window or _STREAM_WINDOW
        self._lock = threading.RLock()  # the garbage collector may close a call from within it
        self._waiting: deque[Segment] = deque()
        self._open: deque[Job] = deque()
        self._order: Channel[Job | None] = Channel()
        self._ending: list[BaseException | None] = []
        self._room: Future[None] = Future()
        self._reading: Job | None = None
        self._num_tokens = 0  # read so far of that job
        self.closed = False

    def add(self, segments: Iterable[Segment]) -> Future[None]:
        """Returns a future that is done once they have all entered the engine."""
        with self._lock:
            room = self._room = Future()
            room.set_running_or_notify_cancel()
            self._waiting += segments
            self._top_up()
        return room

    def finish(self, error: BaseException | None = None) -> None:
        """No more will be added. The reader gets `error` after the audio that precedes it."""
        with self._lock:
            self._ending.append(error)
            self._top_up()

    def close(self) -> None:
        with self._lock:
            self.closed = True
            for job in self._open:
                job.cancelled = True
            self._top_up()

    def ready(self) -> bool:
        """Whether `read` would return at once."""
        return (self._reading.output if self._reading else self._order).ready()

    async def wait(self) -> None:
        await (self._reading.output if self._reading else self._order).wait()

    def read(self) -> Chunk | None:
        """Take one step, which may yield a chunk or set `closed`."""
        if self._reading is None:
            self._reading, self._num_tokens = self._order.get(), 0
            if self._reading is None:
                self.close()
            return None
        piece = self._reading.output.get()
        chunk = self._chunk(self._reading.segment, piece)
        if piece.last:
            self._reading = None
            with self._lock:
                self._open.popleft()
                self._top_up()
        return chunk

    def _top_up(self) -> None:
        if self.closed:
            self._waiting.clear()
        while self._waiting and len(self._open) < self._window:
            job = Job(self._waiting.popleft(), self._playback, self._num_ahead + len(self._open))
            self._open.append(job)
            self._order.put(job)
            self._submit(job)
        if not self._waiting:
            if self._room.running():
                self._room.set_result(None)
            if self._ending:
                self._order.put(self._ending.pop())

    def _chunk(self, segment: Segment, piece: Piece) -> Chunk:
        warnings = [] if self._num_tokens else list(segment.warnings)
        self._num_tokens += len(piece.tokens)
        if piece.last and isinstance(segment.source, Prompt):
            if not self._num_tokens:
                warnings.append(f"The model made no speech for {segment.text!r}.")
            elif segment.warn_at_limit and self._num_tokens >= segment.source.draw.max_tokens:
                warnings.append(f"The model did not stop by itself after {segment.text!r}.")
        return Chunk(
            samples=piece.samples,
            sample_rate=self._sample_rate,
            segment=segment.index,
            text=segment.text,
            tokens=np.array(piece.tokens, np.int32),
            warnings=tuple(warnings),
        )
