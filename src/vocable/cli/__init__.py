"""The command line. Commands import torch only when they run, so that help comes at once."""

from collections.abc import Sequence

from vocable.cli.app import app
from vocable.cli.exits import run, run_as_process


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    Without `arguments` it is the process's own command, and takes over the process's signals.
    """
    return run_as_process(app) if arguments is None else run(app, arguments)
