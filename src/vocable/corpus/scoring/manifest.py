"""What `vocable synthesize` recorded of a folder."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from vocable.errors import InputError
from vocable.jobs.folder import FAILURES, MANIFEST, STATE


@dataclass(frozen=True, slots=True)
class Made:
    """The fields of a manifest's line that scoring needs."""

    id: str
    text: str
    spoken: str | None
    audio: str | None
    shard: str | None
    offset: int | None
    size: int | None
    voice: str | None
    prompt_audio: str | None


class Manifest(NamedTuple):
    made: dict[str, Made]
    failed: dict[str, str]  # the reason for each id


def read_manifest(folder: Path) -> Manifest | None:
    """None if the folder has no manifest, or has another program's."""
    path = folder / MANIFEST
    if not os.path.isfile(path) or not (os.path.isdir(folder / STATE) or _looks_like_ours(path)):
        return None
    made: dict[str, Made] = {}
    for place, record in _records(path):
        values = {field.name: record.get(field.name) for field in fields(Made)}
        for field in fields(Made):
            if not isinstance(values[field.name], field.type):  # type: ignore[arg-type]
                raise InputError(f"There is no valid {field.name!r} on {place}.")
        row = Made(**values)  # type: ignore[arg-type]
        if row.shard and (row.offset is None or row.size is None or min(row.offset, row.size) < 0):
            raise InputError(f"There is no valid 'offset' and 'size' on {place}.")
        if made.setdefault(row.id, row) is not row:
            raise InputError(f"The id {row.id!r} is repeated on {place}.")
    failures = _records(folder / FAILURES) if (folder / FAILURES).is_file() else ()
    failed = {record["id"]: str(record.get("reason")) for _, record in failures}
    return Manifest(made, {id: reason for id, reason in failed.items() if id not in made})


def _looks_like_ours(path: Path) -> bool:
    """For a copy that lacks the job's hidden state."""
    try:
        first = next(_records(path), None)
    except InputError:
        return False
    return "spoken" in first[1] if first else path.with_name(FAILURES).is_file()


def _records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            place = f"line {number} of {str(path)!r}"
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"There is no valid JSON on {place}.") from error
            if not isinstance(record, dict) or not isinstance(record.get("id"), str):
                raise InputError(f"There is no valid 'id' on {place}.")
            yield place, record
