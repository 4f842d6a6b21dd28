"""A worker's output: files of their own, or tar shards, written on other threads."""

import io
import json
import tarfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import BinaryIO, Self

from vocable.jobs.folder import STATE, Folder, make_durable
from vocable.jobs.journal import SHARD_SUFFIX, Journal
from vocable.jobs.tasks import Result

_THREADS = 8  # they mostly wait for the disk
_WAITING = 256


class Output:
    def __init__(self, folder: Folder, run: int, worker: int, shard_rows: int | None) -> None:
        self._folder, self._shard_rows = folder, shard_rows
        with folder.reporting(STATE):
            self._journal = Journal(folder.journal(run, worker))
        self._stem, self._num_shards = f"shard-{run:03}-{worker:03}", 0
        self._shard: _Shard | None = None
        self._lock, self._room = threading.Lock(), threading.Semaphore(_WAITING)
        self._pool = ThreadPoolExecutor(_THREADS, "vocable-writer")
        self._error: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Whatever ends the work, results that have been put are kept if they can be."""
        self._pool.shutdown()
        try:
            if self._shard and not self._error:
                self._commit(self._shard)
        finally:
            with suppress(OSError):  # on a full disk, closing fails too
                self._journal.close()
        if self._error and not kind:
            raise self._error

    def put(self, result: Result) -> None:
        """Raises the failure of an earlier write."""
        if self._error:
            raise self._error
        self._room.acquire()
        self._pool.submit(self._write, result).add_done_callback(self._written)

    def _written(self, write: Future[None]) -> None:
        self._error = self._error or write.exception()
        self._room.release()

    def _write(self, result: Result) -> None:
        if result.content is None:
            with self._folder.reporting(STATE):
                self._journal.append([result], "")
        elif self._shard_rows:
            self._add_to_shard(result, result.content())
        else:
            with self._folder.writing(result.task.file) as file:
                file.write(result.content())
                self._journal.append([result], result.task.file)

    def _add_to_shard(self, result: Result, content: bytes) -> None:
        with self._lock:
            # It is put back only if the row goes in whole, so a damaged shard is never committed.
            shard, self._shard = self._shard, None
            if shard is None:
                self._num_shards += 1
                name = f"{self._stem}-{self._num_shards:05}{SHARD_SUFFIX}"
                with self._folder.reporting(name):
                    shard = _Shard(name, self._folder.open_scratch())
            with self._folder.reporting(shard.name):
                shard.add(result, content)
            if len(shard.results) == self._shard_rows:
                self._commit(shard)
            else:
                self._shard = shard

    def _commit(self, shard: "_Shard") -> None:
        with self._folder.reporting(shard.name):
            shard.finish()
            self._journal.append(shard.results, shard.name)
            self._folder.put(shard.file, shard.name)


class _Shard:
    """In WebDataset's layout: each row's file, then its record under the same stem."""

    def __init__(self, name: str, file: BinaryIO) -> None:
        self.name, self.file = name, file
        self.results: list[Result] = []
        self._tar = tarfile.TarFile(fileobj=file, mode="w", encoding="utf-8")

    def add(self, result: Result, content: bytes) -> None:
        name = PurePosixPath(result.task.file)
        place = {"shard": self.name, "offset": self._add(name, content), "size": len(content)}
        self._add(name.with_suffix(".json"), json.dumps(result.record).encode())
        self.results.append(replace(result, record=result.record | place, content=None))

    def finish(self) -> None:
        with self.file:
            self._tar.close()
            make_durable(self.file)

    def _add(self, name: PurePosixPath, content: bytes) -> int:
        """Returns where the content begins."""
        member = tarfile.TarInfo(str(name))
        member.size = len(content)
        self._tar.addfile(member, io.BytesIO(content))
        return self._tar.offset - len(content) - -len(content) % tarfile.BLOCKSIZE
