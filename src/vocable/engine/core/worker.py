"""The thread that drives the device. Other threads only queue jobs for it."""

import logging
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future

from vocable.engine.core.reviewer import Reviewer
from vocable.engine.core.scheduler import Scheduler
from vocable.engine.core.timing import read_attention
from vocable.engine.job import Job, Piece
from vocable.errors import SynthesisError, VocableError

_POLL_S = 0.0001  # between looks at work that is running on a GPU
_BUSY_POLL_S, _BUSY_JOBS = 0.002, 64  # with that many, and no stream, more is always queued
_GROUP_JOBS, _GROUP_GAP_S = 32, 0.01  # a prefill costs the host nearly as much for one as for many
_REVIEWING_S = 0.002  # at a stretch: a large render's takes would hold up the next launches
_GIVING_WAY_S = 0.05  # at most
_FEW_JOBS = 4
_REPLAN_S = 0.005  # deadlines pass and callers leave without any event
_NUM_LOOKS = (
    120  # at its progress: counted, not timed, so that a paused process does not seem stuck
)


class Worker:
    """The thread that runs the scheduler's loop, and passes its results to the reviewer."""

    def __init__(
        self,
        scheduler: Scheduler,
        make_reviewer: Callable[[Callable[[Job], None]], Reviewer],
        launches_quickly: bool,
    ) -> None:
        """`launches_quickly` if all work is in CUDA graphs, so that queuing it takes no time."""
        self._review = make_reviewer(self.submit).review
        self._scheduler, self._launches_quickly = scheduler, launches_quickly
        self._inbox: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._group: list[Job] = []  # taken from the inbox, and waiting for company
        self._unreviewed: deque[tuple[Job, Piece | VocableError]] = deque()
        self._lock, self._is_resting = threading.Lock(), threading.Event()
        self._is_resting.set()
        self._stopped: str | None = None  # the reason
        self.ended: Future[str] = Future()  # the same, once every job has been failed
        self._is_moving, self._is_idle = False, True
        self._thread = threading.Thread(target=self._serve, name="vocable-engine", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        with self._lock:
            if self._stopped:
                job.send(SynthesisError(self._stopped))
            else:
                self._inbox.put(job)

    def give_way(self) -> None:
        """Wait while the thread is at work. Each of its calls into torch or NumPy hands the
        interpreter to a busy caller, which would stretch a launch tenfold."""
        self._is_resting.wait(_GIVING_WAY_S)

    def close(self) -> None:
        self._inbox.put(None)
        if self._thread is not threading.current_thread():
            self._thread.join()

    def wait_until_stopped(self, patience_s: float) -> str:
        """Returns the reason. It also gives up on work of which nothing comes back for so long."""
        num_looks = 0
        while num_looks < _NUM_LOOKS:
            self._thread.join(patience_s / _NUM_LOOKS)
            if self._stopped and not self._thread.is_alive():
                return self._stopped
            num_looks = 0 if self._is_moving or self._is_idle else num_looks + 1
            self._is_moving = False
        return f"The engine is stuck: its device has finished nothing in {patience_s:g} s."

    def _serve(self) -> None:
        reason = "The engine is closed."
        try:
            self._loop()
        except Exception as error:
            logging.getLogger("vocable").debug("The engine stopped", exc_info=True)
            detail = str(error).strip().partition("\n")[0]
            reason = f"The engine stopped after an error: {type(error).__name__}: {detail}"
        with self._lock:
            self._stopped = reason
        self._is_resting.set()
        self._deliver(math.inf)
        stranded = [*self._scheduler.jobs, *self._group]
        while not self._inbox.empty():
            stranded += filter(None, [self._inbox.get()])
        for job in stranded:
            job.send(SynthesisError(reason))
        del self._scheduler  # and with it the device's memory
        self.ended.set_result(reason)

    def _loop(self) -> None:
        scheduler, changed, unread = self._scheduler, False, list[Job]()
        planned_at, joined_at, poll_s = 0.0, 0.0, _POLL_S
        reviewing_s = _REVIEWING_S if self._launches_quickly else math.inf
        while True:
            self._is_idle = not (scheduler.busy or self._group)
            has_work = changed or unread or self._unreviewed
            timeout = 0 if has_work else None if self._is_idle else poll_s
            try:
                while job := self._inbox.get(timeout=timeout):
                    self._group.append(job)
                    timeout, joined_at, self._is_idle = 0, time.monotonic(), False
                return
            except queue.Empty:
                now = time.monotonic()
            if self._launches_quickly:
                self._is_resting.clear()
            changed = self._admit(now - joined_at, now) | self._collect(now) | changed
            # Woken callers compete for the interpreter, so a busy device gets its next work first.
            if not self._launches_quickly or len(scheduler.jobs) <= _FEW_JOBS:
                self._deliver(reviewing_s)
            if changed or now > planned_at + _REPLAN_S:
                planned_at = 0.0 if scheduler.launch(now) else now
            self._deliver(reviewing_s)
            if changed and self._launches_quickly:
                jobs = scheduler.jobs
                is_busy = len(jobs) > _BUSY_JOBS and not any(job.playback for job in jobs)
                poll_s, unread = _BUSY_POLL_S if is_busy else _POLL_S, _worth_reading(jobs)
            elif unread:
                read_attention(unread.pop())
            changed = self._collect(time.monotonic())
            self._is_resting.set()

    def _admit(self, quiet_s: float, now: float) -> bool:
        """Jobs whose callers have other work ahead of them go in groups, while they keep coming."""
        may_wait = (
            self._launches_quickly and len(self._group) < _GROUP_JOBS and quiet_s < _GROUP_GAP_S
        )
        if may_wait and all(job.num_ahead and not job.playback for job in self._group):
            return False
        group, self._group = self._group, []
        for job in group:
            self._scheduler.add(job, now)
        return bool(group)

    def _deliver(self, most_s: float) -> None:
        self._scheduler.deliver(lambda job, item: self._unreviewed.append((job, item)))
        deadline = time.monotonic() + most_s
        while self._unreviewed and time.monotonic() < deadline:
            self._review(*self._unreviewed.popleft())

    def _collect(self, now: float) -> bool:
        if progressed := self._scheduler.collect(now):
            self._is_moving = True
        return progressed


def _worth_reading(jobs: Collection[Job]) -> list[Job]:
    """Those whose words can be timed while their first audio is made. New tokens undo that."""
    begun = (job for job in jobs if job.num_rendered and job.attention and not job.powers)
    return [job for job in begun if not job.is_read and (job.has_all_tokens or len(jobs) == 1)]
