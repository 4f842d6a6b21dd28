"""Where Vocable keeps things, and writing files so that they appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from vocable.errors import InputError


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
        elif not target.parent.is_dir():
            problem = "its folder does not exist"
        elif not os.access(target.parent, os.W_OK | os.X_OK):
            problem = "its folder is not writable"
        else:
            return
    except OSError as error:
        problem = str(error.strerror)
    raise InputError(f"Cannot write {str(target)!r}: {problem}.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it there if the block succeeds."""
    scratch = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
