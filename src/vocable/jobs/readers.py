"""Reading audio in other processes, or encoding it.

Decoding a file hands over the interpreter's lock hundreds of times. On threads, that starves the
one that feeds a GPU.
"""

import os
import pickle
import queue
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, ParamSpec, TypeVar

from vocable.errors import InputError, VocableError
from vocable.processes import start_serving

Given = ParamSpec("Given")
Made = TypeVar("Made")

_FEWEST_ROWS = 64  # that are worth the processes' start
_PIPE_BYTES = 1 << 19  # most of a clip, so that it is taken in few reads


def count_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class Readers(Generic[Given, Made]):
    """A pool of up to `most` processes that call `function` for any thread.

    For few rows, it is called in this process.
    The function's module should not import torch, which takes seconds.
    """

    def __init__(self, function: Callable[Given, Made], most: int, num_rows: int) -> None:
        self._function = function
        count = min(most, count_cores() - 1) if num_rows >= _FEWEST_ROWS else 0
        self._all = [_Reader(function) for _ in range(count)]
        self._idle: queue.SimpleQueue[_Reader] = queue.SimpleQueue()
        for reader in self._all:
            self._idle.put(reader)

    def __call__(self, *args: Given.args, **named: Given.kwargs) -> Made:
        if not self._all:
            return self._function(*args, **named)
        reader = self._idle.get()
        try:
            answer = reader.ask((args, named))
        finally:
            self._idle.put(reader)
        if not answer:
            raise self._death()
        made, error = answer
        if error:
            raise error
        return made

    def close(self) -> None:
        """No call may be under way."""
        for reader in self._all:
            reader.close()

    def _death(self) -> VocableError:
        """What a call raises if two processes die of it."""
        return InputError("The process that read its audio died, perhaps for lack of memory.")


class _Reader:
    """One reading process, which is started again if it dies."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._start()

    def _start(self) -> None:
        self.process = start_serving(__name__)
        assert self.process.stdin
        assert self.process.stdout
        self._questions, self._answers = self.process.stdin, self.process.stdout
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # each user has a quota
                fcntl.fcntl(self._answers, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._send(self._function)

    def ask(self, arguments: object) -> tuple[Any, Exception | None] | None:
        for _ in range(2):  # the first death may be no fault of this row's
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                self._send(arguments)
                return pickle.load(self._answers)
            self.close()
            self._start()
        return None

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:
            pass
        self.process.wait()

    def _send(self, message: object) -> None:
        pickle.dump(message, self._questions, pickle.HIGHEST_PROTOCOL)
        self._questions.flush()


def serve() -> None:
    """The main function of a reading process."""
    questions, answers, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        function = pickle.load(questions)
        while True:
            args, named = pickle.load(questions)
            try:
                answer: tuple[Any, Exception | None] = function(*args, **named), None
            except Exception as error:
                answer = None, error
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    os._exit(0)  # or Python would complain that it cannot flush
