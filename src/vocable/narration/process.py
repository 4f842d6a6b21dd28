"""Passing a stream of items to a function in another process."""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TypeVar

from vocable.errors import VocableError
from vocable.processes import start_serving

Item = TypeVar("Item")
Made = TypeVar("Made")


def consume(function: Callable[[Iterator[Item]], Made], items: Iterable[Item]) -> Made:
    """As `function(items)`. If the items fail or this process dies, `function` gets an error."""
    process = start_serving(__name__)
    assert process.stdin
    try:
        for message in chain([function], items, [None]):
            try:
                process.stdin.write(pickle.dumps(message))
            except OSError:  # it has ended, and its answer says why
                break
    finally:
        answer = process.communicate()[0]
    if not answer:
        raise VocableError("The process that writes the audio died, perhaps for lack of memory.")
    made, error = pickle.loads(answer)
    if error:
        raise error
    return made


def serve() -> None:
    """The main function of that process."""
    for number in signal.SIGINT, signal.SIGTERM:  # a service's manager signals every process
        signal.signal(number, signal.SIG_IGN)
    messages = iter(lambda: pickle.load(sys.stdin.buffer), None)
    try:
        answer: tuple[object, Exception | None] = next(messages)(messages), None
    except Exception as error:
        answer = None, error
    with suppress(OSError):
        sys.stdout.buffer.write(pickle.dumps(answer))
        sys.stdout.flush()
    os._exit(0)  # or Python would complain that it cannot flush
