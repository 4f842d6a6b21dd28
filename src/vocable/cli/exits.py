"""How a command ends: with a status, and with one line if it failed."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import typer

from vocable.cli.messages import showing_log, tell
from vocable.errors import InputError, VocableError
from vocable.files import discard_scratch_files

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

_STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_UNWINDING_S = 1.0  # closing an engine waits for its render, which can take far longer


def run_as_process(app: typer.Typer) -> int:
    """A first signal unwinds the command. A second, or slow unwinding, ends it at once."""
    stopped_with, is_running = 0, True

    def stop(number: int, _frame: object) -> None:
        nonlocal stopped_with
        if stopped_with or not is_running:
            _end_now(stopped_with or 128 + number)
        stopped_with = 128 + number
        threading.Timer(_UNWINDING_S, _end_now, [stopped_with]).start()
        raise KeyboardInterrupt

    _fill_closed_streams()
    try:
        for number in _STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, stop)
        return run(app, sys.argv[1:])
    finally:
        is_running = False
        drop_output()
        if stopped_with:
            _end_now(stopped_with)
        gc.freeze()  # or Python's shutdown spends a second seeking garbage among torch's objects


def _end_now(status: int) -> NoReturn:
    """Python's own shutdown aborts the process if a thread is still inside torch."""
    discard_scratch_files()
    if os.name == "posix" and os.isatty(2):
        with suppress(OSError):
            os.write(2, b"\x1b[?25h")  # a progress bar hides the cursor
    os._exit(status)


def _fill_closed_streams() -> None:
    """Otherwise the next file opened takes a closed stream's number, and what is printed to it."""
    while (nowhere := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    sys.stdout, sys.stderr = (
        stream or os.fdopen(os.dup(nowhere), "w", encoding="utf-8", errors="replace")
        for stream in (sys.stdout, sys.stderr)
    )
    os.close(nowhere)


def run(app: typer.Typer, arguments: Sequence[str]) -> int:
    try:
        with showing_log():
            # Given a list, typer does not take a text's "?" for a wildcard on Windows.
            command = typer.main.get_command(app)
            given = [*arguments] or ["--help"]
            status = command.main(given, "vocable", standalone_mode=False, obj=tuple(given))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        name = context.command_path if context else "vocable"
        tell("error", f"{error.format_message()} (see '{name} --help')")
        return BAD_INPUT
    except VocableError as error:
        tell("error", str(error))
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            tell("error", str(error))
        drop_output()
        return FAILED
    return status or DONE


def drop_output() -> None:
    """Discard what the standard streams cannot take, or Python complains of it when it exits."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())
