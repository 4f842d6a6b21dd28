"""Checking a whole input before any work is done on it."""

import os
import re
from array import array
from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from vocable.errors import InputError
from vocable.jobs.folder import STATE
from vocable.jobs.journal import NO_FILE
from vocable.jobs.tasks import Task

_FIELDS = "id", "file", "folded_file", "digest", "num_bytes"
_ROW = np.dtype([(name, np.int64) for name in _FIELDS])
_MAX_NAME_BYTES = 255
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_ESCAPES = re.compile(r"^/|(?:^|/)\.\.(?:/|$)|\\" + ("|:" if os.name == "nt" else ""))
_ODD_PART = re.compile(rf"(?:^|/)\.?(?:/|$)|^{re.escape(STATE)}/", re.IGNORECASE)
_PLAIN = re.compile(r"\w[\w.-]{0,60}")  # nearly every name; it needs none of the slower checks


class Survey:
    """The input's rows as hashes. A row is read again only to name it in an error."""

    def __init__(
        self, tasks: Callable[[], Iterable[Task]], links: tuple[str, ...], ignores_case: bool
    ) -> None:
        self._tasks, values = tasks, array("q")
        for task in tasks():
            id, _, digest, file, num_bytes = task
            if not (_PLAIN.fullmatch(id) and (not file or _PLAIN.fullmatch(file))):
                _check_names(task, links)
            folded = file.casefold() if ignores_case else file
            values.extend((hash(id), hash(file), hash(folded), digest, num_bytes))
        self.rows = np.frombuffer(values, _ROW)
        if not len(self.rows):
            raise InputError("The input has no rows.")
        if pair := self._repeat(self.rows["id"]):
            raise InputError(f"The id {pair[1].id!r} is on both {_places(pair)}.")
        files = self.rows["folded_file"]
        if pair := self._repeat(np.where(files == NO_FILE, self.rows["id"], files)):
            raise InputError(f"The file {pair[1].file!r} would be written by both {_places(pair)}.")

    def first(self, marked: np.ndarray) -> Task | None:
        if not marked.any():
            return None
        return next(islice(self._tasks(), int(marked.argmax()), None))

    def _repeat(self, keys: np.ndarray) -> tuple[Task, Task] | None:
        is_repeat = np.ones(len(keys), bool)
        is_repeat[np.unique(keys, return_index=True)[1]] = False
        second = self.first(is_repeat)
        first = second and self.first(keys == keys[is_repeat.argmax()])
        return (first, second) if first and second else None


def _places(pair: tuple[Task, Task]) -> str:
    return f"{pair[0].place} and {pair[1].place}"


def _check_names(task: Task, links: tuple[str, ...]) -> None:
    for kind, name in ("id", task.id), ("file", task.file):
        if not name.strip():
            problem = "is empty"
        elif _UNPRINTABLE.search(name):
            problem = "has a character that is not text"
        elif not task.file:
            return  # its id names nothing, and may well be a recording's path
        elif _ESCAPES.search(name) or (kind == "file" and name.startswith(links)):
            problem = "would lead out of the output folder"
        elif _ODD_PART.search(name):
            problem = f"has a part that is empty, '.' or {STATE!r}"
        elif max(map(len, name.encode().split(b"/"))) > _MAX_NAME_BYTES:
            problem = f"is too long for a file's name, which may have {_MAX_NAME_BYTES} bytes"
        else:
            continue
        raise InputError(f"The {kind} {name!r:.80} on {task.place} {problem}.")
