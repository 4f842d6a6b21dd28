"""Speaking a long sequence of requests: many at a time, handed back in order."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from vocable.engine.frontend.postprocessor import Postprocessor
from vocable.engine.frontend.request_state import RequestState
from vocable.engine.speech import Chunk, Speech, join
from vocable.errors import VocableError

Asked = TypeVar("Asked")


class Started(NamedTuple):
    """A request that has entered the engine."""

    state: RequestState
    postprocessor: Postprocessor
    num_segments: int


@dataclass
class _Item:
    """A request that waits for its turn to be handed back, with its chunks so far."""

    outcome: Started | VocableError
    num_segments: int
    chunks: list[Chunk] = field(default_factory=list)

    def advance(self, block: bool) -> bool:
        """Read what there is, or all. Returns whether the item is complete."""
        if isinstance(self.outcome, VocableError):
            return True
        state, postprocessor, _ = self.outcome
        try:
            while not state.closed and (block or state.ready()):
                if found := state.read():
                    self.chunks += postprocessor.chunks(*found)
        except VocableError as error:
            state.close()
            self.outcome = error
        return state.closed

    def result(self) -> Speech | VocableError:
        outcome = self.outcome
        return outcome if isinstance(outcome, VocableError) else join(self.chunks)

    def close(self) -> None:
        if isinstance(self.outcome, Started):
            self.outcome.state.close()


def in_order(
    requests: Iterable[Asked],
    start: Callable[[Asked, int], Started],
    window: int,
    filling_s: float = 0.0,
) -> Generator[Speech | VocableError, None, None]:
    """Keeps about `window` segments in the engine. If `requests` raises, that comes in its turn.

    For the first `filling_s`, no result comes while there is room for another request.
    """
    items: deque[_Item] = deque()
    num_open, filled_by = 0, time.monotonic() + filling_s

    def results(leave: int) -> Iterator[Speech | VocableError]:
        nonlocal num_open
        while items and items[0].advance(block=num_open > leave):
            item = items.popleft()
            num_open -= item.num_segments
            yield item.result()

    try:
        try:
            for request in requests:
                try:
                    started = start(request, num_open)
                    items.append(_Item(started, started.num_segments))
                except VocableError as error:
                    items.append(_Item(error, 1))
                num_open += items[-1].num_segments
                time.sleep(0)  # or the engine's thread waits 5 ms for the interpreter at each call
                if num_open >= window or time.monotonic() >= filled_by:
                    yield from results(leave=window - 1)
        except Exception:
            yield from results(leave=0)
            raise
        yield from results(leave=0)
    finally:
        for item in items:
            item.close()


def raising(results: Generator[Speech | VocableError, None, None]) -> Generator[Speech, None, None]:
    """The same, but the first error is raised."""
    with closing(results):
        for result in results:
            if isinstance(result, VocableError):
                raise result
            yield result
