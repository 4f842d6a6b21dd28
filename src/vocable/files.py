"""Where Vocable keeps things, and writing files so that they appear whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from vocable.errors import InputError, VocableError

_scratch_files: set[Path] = set()


def home() -> Path:
    """The folder of saved state: `VOCABLE_HOME`, or `~/.vocable`."""
    return Path(os.environ.get("VOCABLE_HOME") or "~/.vocable").expanduser()


def check_writable(target: Path, extensions: Sequence[str]) -> None:
    try:
        if target.is_dir():
            problem = "it is a folder"
        elif target.suffix.lower() not in extensions:
            problem = f"the name must end in one of {', '.join(extensions)}"
        elif "\0" in str(target):
            problem = "the name has a null character"
        elif not (real := Path(os.path.realpath(target))).parent.is_dir():
            problem = "its folder does not exist"
        elif not target.is_file() and (target.exists() or real.is_symlink()):  # links in a loop
            problem = "it is not a regular file"
        elif not os.access(real.parent, os.W_OK | os.X_OK):
            problem = "its folder is not writable"
        else:
            return
    except OSError as error:
        problem = str(error.strerror)
    raise InputError(f"Cannot write {str(target)!r}: {problem}.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it there if the block succeeds.

    A link is written through, and a file that is already there keeps its permissions.
    """
    path = Path(os.path.realpath(path))
    scratch = path.with_name(f".{secrets.token_hex(8)}.part")
    mode = stat.S_IMODE(path.stat().st_mode) if path.is_file() else None
    try:
        _scratch_files.add(scratch)
        if mode is not None:
            scratch.touch(0o600)  # private until it is whole
        yield scratch
        if mode is not None:
            with suppress(OSError):  # some file systems have no permissions
                scratch.chmod(mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
        _scratch_files.discard(scratch)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """As `replacing`, but the file outlasts a power cut, and a full disk is told of in one line."""
    with reporting(path), replacing(path) as scratch, scratch.open("w+b") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_misnamed = isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError)
        kind = InputError if is_misnamed else VocableError
        raise kind(f"Cannot write {str(path)!r}: {error.strerror}.") from error


def discard_scratch_files() -> None:
    """For a process that is about to end without unwinding."""
    for scratch in _scratch_files.copy():
        with suppress(OSError):
            scratch.unlink()


def remove_stray_scratch_files(folder: Path) -> None:
    """Those of a process that was killed. Nobody else may be writing in the folder."""
    for scratch in folder.glob(f".{'[0-9a-f]' * 16}.part"):
        with suppress(OSError):
            scratch.unlink()
