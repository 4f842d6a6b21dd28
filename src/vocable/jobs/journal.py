"""The journals, one for each worker of each run, which say what has been made.

A line holds, between tabs: the CRC-32 of the rest, a status, the row's digest, its id, its file and
its record. The line is on disk before its file appears, and counts only while that file exists. So
no moment of death leaves a file without a record, or a record without a file.
"""

import json
import os
import threading
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vocable.jobs.tasks import Result

SHARD_SUFFIXES = ".tar", ".h5"
# Ids and files are held as Python's hashes of them, which take a tenth of the memory.
ENTRY = np.dtype(
    [(name, np.int64) for name in ("id", "file", "slot", "digest", "status", "journal", "offset")]
)
NO_FILE = hash("")

_OPEN_JOURNALS = 200


class Journal:
    """Any thread may append."""

    def __init__(self, path: Path) -> None:
        self._file, self._lock = path.open("xb"), threading.Lock()
        self._is_torn = False

    def append(self, results: Iterable[Result], file: str) -> None:
        lines = []
        for result in results:
            task, record = result.task, json.dumps(result.record, ensure_ascii=False)
            text = f"{result.status:d}\t{task.digest}\t{task.id}\t{file}\t{record}\n"
            body = text.encode(errors="backslashreplace")  # which is JSON's form of a surrogate
            lines.append(b"%08x\t%s" % (zlib.crc32(body), body))
        with self._lock:
            # A full disk can leave half a line, which must not swallow the next one.
            start, self._is_torn = b"\n" * self._is_torn, True
            self._file.write(start + b"".join(lines))
            self._file.flush()
            self._is_torn = False
        if file:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def read_entries(journals: Sequence[Path], first: int = 0) -> np.ndarray:
    """Every sound line of the journals from `first` on, oldest first."""
    values = array("q")
    for number, path in enumerate(journals[first:], first):
        with path.open("rb") as lines:
            offset = 0
            for line in lines:
                if line[:8] == b"%08x" % zlib.crc32(line[9:]):
                    _, status, digest, id, name, _ = line.split(b"\t", 5)
                    key, file = hash(id.decode()), name.decode()
                    slot = hash(file) if file and not file.endswith(SHARD_SUFFIXES) else key
                    values.extend((key, hash(file), slot, int(digest), int(status), number, offset))
                offset += len(line)
    return np.frombuffer(values, ENTRY)


def latest(entries: np.ndarray, by: str) -> np.ndarray:
    """The last entry for each value of a field, still oldest first."""
    _, from_end = np.unique(entries[by][::-1], return_index=True)
    return entries[np.sort(len(entries) - 1 - from_end)]


def read_records(journals: Sequence[Path], entries: np.ndarray) -> Iterator[bytes]:
    """The entries' lines of JSON."""
    opened: dict[int, BinaryIO] = {}
    try:
        for number, offset in zip(entries["journal"], entries["offset"], strict=True):
            file = opened.pop(number, None) or journals[number].open("rb")
            opened[number] = file
            if len(opened) > _OPEN_JOURNALS:
                opened.pop(next(iter(opened))).close()
            file.seek(offset)
            yield file.readline().split(b"\t", 5)[5]
    finally:
        for file in opened.values():
            file.close()
