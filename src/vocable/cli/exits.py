"""How a command ends: with a status, and with one line if it failed."""

import os
import sys
from collections.abc import Sequence

import typer

from vocable.cli.messages import showing_log, tell
from vocable.errors import InputError, VocableError

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def run(app: typer.Typer, arguments: Sequence[str] | None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with showing_log():
            # Given a list, typer does not take a text's "?" for a wildcard on Windows.
            command = typer.main.get_command(app)
            status = command.main(words or ["--help"], "vocable", standalone_mode=False)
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
    """Discard what standard output cannot take, or Python complains of it when it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
