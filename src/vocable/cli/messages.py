"""Errors, warnings and progress, all on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def tell(kind: str, message: str) -> None:
    """Print one line, whatever line breaks the user's text has put into `message`."""
    print(f"{kind}: {' '.join(message.splitlines())}", file=sys.stderr, flush=True)


@contextmanager
def working(activity: str) -> Iterator[None]:
    """Show a spinner, on a terminal only."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner = Spinner("line", activity)
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell("warning", record.getMessage())


@contextmanager
def showing_log() -> Iterator[None]:
    """Show the library's logged warnings like any other."""
    logger, handler = logging.getLogger("vocable"), _Handler(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
