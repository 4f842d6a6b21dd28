"""Overlapping the stages of a job."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")


def ahead(items: Iterable[Item], depth: int) -> Generator[Item, None, None]:
    """The same items, but taken `depth` early, so that whatever taking one starts can go on."""
    waiting: deque[Item] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > depth:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def on_threads(
    function: Callable[[Item], Made], items: Iterable[Item], num_threads: int, depth: int
) -> Generator[tuple[Item, Future[Made]], None, None]:
    """Each item in order, with a call on it that was started `depth` items earlier."""
    pool = ThreadPoolExecutor(num_threads, "vocable-reader")
    try:
        yield from ahead(((item, pool.submit(function, item)) for item in items), depth)
    finally:
        pool.shutdown(cancel_futures=True)
