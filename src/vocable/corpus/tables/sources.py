"""From what the user named to a table."""

import os

from vocable.corpus.rows import Table
from vocable.corpus.tables.clips import ClipFolder, walk
from vocable.corpus.tables.columns import Fault, Needs
from vocable.corpus.tables.formats import open_file
from vocable.corpus.tables.parts import Parts, faults_of


def open_table(source: str, *, split: str | None = None, needs: Needs = "text") -> Table:
    path = os.path.expanduser(source)
    with faults_of(source):
        if os.path.isdir(path):
            return Parts([ClipFolder(path, needs, list(walk(path)))])
        if not os.path.isfile(path):
            raise Fault("there is no such file")
        return Parts([open_file(path, needs)])
