"""Choosing a file's reader by its name."""

import os

from vocable.corpus.tables.columns import Fault, Needs, count_known
from vocable.corpus.tables.delimited import DelimitedFile
from vocable.corpus.tables.json_file import JsonFile
from vocable.corpus.tables.lists import KaldiList, PlainList, SeedList
from vocable.corpus.tables.parts import Part, faults_of
from vocable.corpus.tables.text_file import first_line

_TEXT_FORMATS = {
    ".jsonl": JsonFile,
    ".ndjson": JsonFile,
    ".json": JsonFile,
    ".csv": DelimitedFile,
    ".tsv": DelimitedFile,
    ".txt": PlainList,
    ".scp": KaldiList,
}


def ending(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]


def open_file(name: str, needs: Needs, label: str = "") -> Part:
    with faults_of(name):
        if (kind := ending(name)) in _TEXT_FORMATS:
            return _TEXT_FORMATS[kind](name, needs, label)
        if kind in (".lst", ".list"):
            return _open_list(name, needs, label)
        raise Fault(
            "its name must end in .jsonl, .json, .csv, .tsv, .parquet, .lst, .scp or .txt."
            " Save it in one of those formats"
        )


def _open_list(name: str, needs: Needs, label: str) -> Part:
    fields = first_line(name).split("|")
    if count_known(fields) > 1:
        return DelimitedFile(name, needs, label)
    if len(fields) == 1 and needs != "text":
        return PlainList(name, needs, label)
    return SeedList(name, needs, label)
