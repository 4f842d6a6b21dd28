"""The command line. Commands import torch only when they run, so that help comes at once."""

from collections.abc import Sequence

from vocable.cli.app import app
from vocable.cli.exits import run


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    return run(app, arguments)
