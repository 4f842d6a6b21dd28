"""The leader's accounts: which rows are missing before a run, and the manifest after it."""

import logging
import shutil
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from vocable.errors import InputError
from vocable.jobs.folder import FAILURES, MANIFEST, Folder
from vocable.jobs.journal import NO_FILE, latest, read_entries, read_records
from vocable.jobs.survey import Survey
from vocable.jobs.tasks import Status, Summary, Task


class Ledger:
    def __init__(
        self,
        folder: Folder,
        settings: Mapping[str, Any],
        tasks: Callable[[], Iterable[Task]],
        reserved: Iterable[str],
    ) -> None:
        """Refuses the job, with the folder unchanged, if it would mix or overwrite anything."""
        self._folder = folder
        files, links = folder.contents()
        self._made = _made(read_entries(folder.journals()), files)
        if len(self._made):
            folder.check_settings(settings)
        elif folder.stored_settings() is None:
            for name in MANIFEST, FAILURES, *reserved:
                self._refuse_overwriting(name if hash(name) in files else None)
        survey = Survey(tasks, links, folder.ignores_case)
        self._ids, digests = survey.rows["id"].copy(), survey.rows["digest"]
        places = _places(self._made["id"], self._ids)
        is_missing = places < 0
        made_from = np.append(self._made["digest"], 0)[places]
        if task := survey.first(~is_missing & (made_from != digests)):
            again = "Delete its file or shard to make it again, give" if task.file else "Give"
            raise InputError(
                f"The row {task.id!r} on {task.place} has changed since it was made. "
                f"{again} it a new id, or use another folder."
            )
        task = survey.first(is_missing & np.isin(survey.rows["file"], files))
        self._refuse_overwriting(task and task.file)
        if not len(self._made):
            folder.begin(settings)
        self._num_journals = len(folder.journals())
        self.missing = np.stack([np.flatnonzero(is_missing), digests[is_missing]], axis=1)
        self._warn_of_space(int(survey.rows["num_bytes"][is_missing].sum()))

    def close(self) -> Summary:
        """Write the manifest in the input's order. Rows that have left the input follow it."""
        folder, journals = self._folder, self._folder.journals()
        new = read_entries(journals, self._num_journals)
        made = _made(np.concatenate([self._made, new]), folder.contents()[0])
        failed = new[new["status"] == Status.FAILED]
        listed, failed = (_in_order(entries, self._ids) for entries in (made, failed))
        with folder.writing(MANIFEST) as file:
            file.writelines(read_records(journals, listed))
            file.writelines(read_records(journals, made[~np.isin(made["id"], self._ids)]))
        if len(failed):
            with folder.writing(FAILURES) as file:
                file.writelines(read_records(journals, failed))
        else:
            (folder.path / FAILURES).unlink(missing_ok=True)
        num_new = int((listed["journal"] >= self._num_journals).sum())
        num_flagged = int((listed["status"] == Status.FLAGGED).sum())
        return Summary(len(self._ids), len(listed) - num_new, num_new, num_flagged, len(failed))

    def _refuse_overwriting(self, name: str | None) -> None:
        if name:
            raise InputError(
                f"{self._folder.name} already has a file {name!r} that this job did not make. "
                "Move it away, or use another folder."
            )

    def _warn_of_space(self, num_bytes: int) -> None:
        if num_bytes > (free := shutil.disk_usage(self._folder.path).free):
            logging.getLogger("vocable").warning(
                f"The job needs about {_size(num_bytes)}, and its disk has {_size(free)} free. "
                "It will stop when the disk is full, and can go on once there is room."
            )


def _made(entries: np.ndarray, files: np.ndarray) -> np.ndarray:
    """One entry for each row that the folder holds."""
    exists = (entries["file"] == NO_FILE) | np.isin(entries["file"], files)
    return latest(latest(entries[exists & (entries["status"] != Status.FAILED)], "slot"), "id")


def _places(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of `wanted` is among `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = np.argsort(keys)
    nearest = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where(keys[nearest] == wanted, nearest, -1)


def _in_order(entries: np.ndarray, ids: np.ndarray) -> np.ndarray:
    places = _places(entries["id"], ids)
    return entries[places[places >= 0]]


def _size(num_bytes: int) -> str:
    return f"{num_bytes / 1e9:,.1f} GB" if num_bytes >= 1e9 else f"{num_bytes / 1e6:.1f} MB"
