"""Many rows in one file."""

import io
import json
import tarfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, BinaryIO, NamedTuple, Protocol

from vocable.jobs.folder import make_durable
from vocable.jobs.tasks import Result


class Archive(Protocol):
    def add(self, result: Result, content: bytes) -> dict[str, Any]:
        """Returns what the row's record must say for the content to be found."""

    def close(self) -> None: ...


class Tar:
    """In WebDataset's layout: each row's file, then its record under the same stem."""

    def __init__(self, file: BinaryIO) -> None:
        self._tar = tarfile.TarFile(fileobj=file, mode="w", encoding="utf-8")

    def add(self, result: Result, content: bytes) -> dict[str, Any]:
        name = PurePosixPath(result.task.file)
        place = {"offset": self._add(name, content), "size": len(content)}
        self._add(name.with_suffix(".json"), json.dumps(result.record).encode())
        return place

    def close(self) -> None:
        self._tar.close()

    def _add(self, name: PurePosixPath, content: bytes) -> int:
        """Returns where the content begins."""
        member = tarfile.TarInfo(str(name))
        member.size = len(content)
        self._tar.addfile(member, io.BytesIO(content))
        return self._tar.offset - len(content) - -len(content) % tarfile.BLOCKSIZE


class Sharding(NamedTuple):
    max_rows: int
    suffix: str = ".tar"  # one of the journal's `SHARD_SUFFIXES`
    open: Callable[[BinaryIO], Archive] = Tar
    max_open_s: float = float("inf")


class Shard:
    def __init__(self, name: str, file: BinaryIO, sharding: Sharding) -> None:
        self.name, self.file = name, file
        self.results: list[Result] = []
        self._archive, self._max_rows = sharding.open(file), sharding.max_rows
        self._due_at = time.monotonic() + sharding.max_open_s

    @property
    def is_full(self) -> bool:
        return len(self.results) == self._max_rows or time.monotonic() > self._due_at

    def add(self, result: Result, content: bytes) -> None:
        record = result.record | {"shard": self.name} | self._archive.add(result, content)
        self.results.append(replace(result, record=record, content=None))

    def finish(self) -> None:
        with self.file:
            self._archive.close()
            make_durable(self.file)
