"""A queue from one thread to one reader, who may block or await."""

import asyncio
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")


def _link() -> Future[Any]:
    link: Future[Any] = Future()
    link.set_running_or_notify_cancel()  # so that cancelling a reader's task cannot cancel it
    return link


class Channel(Generic[Item]):
    """A chain of futures, each holding an item and the next future. Errors are raised by `get`."""

    def __init__(self) -> None:
        self._head = self._tail = _link()

    def put(self, item: Item | BaseException) -> None:
        link, self._tail = self._tail, _link()
        link.set_result((item, self._tail))

    def ready(self) -> bool:
        return self._head.done()

    def get(self) -> Item:
        item, self._head = self._head.result()
        if isinstance(item, BaseException):
            raise item
        return item

    async def wait(self) -> None:
        """Return once `get` will not block."""
        if not self.ready():
            await asyncio.wrap_future(self._head)
