"""Speaking a long sequence of requests: many at a time, handed back in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field

from vocable.engine.call import Call
from vocable.engine.request import Request
from vocable.engine.speech import Chunk, Speech, join
from vocable.errors import VocableError

Start = Callable[[Request, int], tuple[Call, int, int]]  # gives the seed and count of segments too


@dataclass
class _Item:
    call: Call | None = None
    seed: int = 0
    num_segments: int = 1
    chunks: list[Chunk] = field(default_factory=list)
    error: VocableError | None = None

    def advance(self, block: bool) -> bool:
        """Read what there is, or all. Returns whether the item is complete."""
        call = self.call
        try:
            while call and not call.closed and (block or call.ready()):
                self.chunks += filter(None, [call.read()])
        except VocableError as error:
            self.error = error
            self.close()
        return call is None or call.closed

    def close(self) -> None:
        if self.call:
            self.call.close()


def in_order(
    requests: Iterable[Request], start: Start, window: int
) -> Generator[Speech | VocableError, None, None]:
    """Keeps about `window` segments in the engine. If `requests` raises, that comes in its turn."""
    items: deque[_Item] = deque()
    num_open = 0

    def results(leave: int) -> Iterator[Speech | VocableError]:
        nonlocal num_open
        while items and items[0].advance(block=num_open > leave):
            item = items.popleft()
            num_open -= item.num_segments
            yield item.error or join(item.chunks, item.seed)

    try:
        try:
            for request in requests:
                try:
                    items.append(_Item(*start(request, num_open)))
                except VocableError as error:
                    items.append(_Item(error=error))
                num_open += items[-1].num_segments
                yield from results(leave=window - 1)
        except Exception:
            yield from results(leave=0)
            raise
        yield from results(leave=0)
    finally:
        for item in items:
            item.close()
