"""Remembering the hashes of ONNX files, and on which our modules have matched onnxruntime.

The record is only a cache: if it cannot be read or written, the work is done again.
"""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from vocable.files import home, replacing

_NAME = "onnx-checks.json"
_VERSION = 1  # raise it when the modules or the comparison change


def checked_once(path: Path, subject: str, check: Callable[[], bool]) -> bool:
    """The result of `check`, run only if none is recorded for this subject and file content."""
    key = f"{file_hash(path)} {subject}"
    verdict = _read()[1].get(key)
    if not isinstance(verdict, bool):
        verdict = check()
        hashes, verdicts = _read()  # another process may have written in the meantime
        _write(hashes, verdicts | {key: verdict})
    return verdict


def file_hash(path: Path) -> str:
    """The file's SHA-256, computed again only when its size or time has changed."""
    status, location = path.stat(), str(path.resolve())
    stamp = [status.st_size, status.st_mtime_ns]
    match _read()[0].get(location):
        case {"stamp": known_stamp, "sha256": str(digest)} if known_stamp == stamp:
            return digest
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    hashes, verdicts = _read()
    _write(hashes | {location: {"stamp": stamp, "sha256": digest}}, verdicts)
    return digest


def _read() -> tuple[dict[str, Any], dict[str, Any]]:
    with suppress(OSError, ValueError, RuntimeError):  # RuntimeError: the user has no home folder
        match json.loads((home() / _NAME).read_bytes()):
            case {"version": version, "hashes": dict(hashes), "verdicts": dict(verdicts)}:
                if version == _VERSION:
                    return hashes, verdicts
    return {}, {}


def _write(hashes: dict[str, Any], verdicts: dict[str, Any]) -> None:
    hashes = {location: entry for location, entry in hashes.items() if os.path.exists(location)}
    text = json.dumps({"version": _VERSION, "hashes": hashes, "verdicts": verdicts}, indent=1)
    with suppress(OSError, RuntimeError):
        home().mkdir(parents=True, exist_ok=True)
        with replacing(home() / _NAME) as scratch:
            scratch.write_text(text, encoding="utf-8")
