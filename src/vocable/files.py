"""Where Vocable keeps things, and writing files so that they appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def home() -> Path:
    """The folder of saved state: `VOCABLE_HOME`, or `~/.vocable`."""
    return Path(os.environ.get("VOCABLE_HOME") or "~/.vocable").expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it there if the block succeeds."""
    scratch = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
