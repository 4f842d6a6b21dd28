"""The list of commands."""

from typing import Annotated

import typer

from vocable.cli.bench import bench
from vocable.cli.check import check
from vocable.cli.convert import convert
from vocable.cli.download import download
from vocable.cli.evaluate import evaluate
from vocable.cli.export import export
from vocable.cli.extract import extract
from vocable.cli.say import say
from vocable.cli.serve import serve
from vocable.cli.student import distill
from vocable.cli.synthesize import synthesize
from vocable.cli.text import text
from vocable.cli.voices import voices

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
app.command()(say)
app.command()(convert)
app.command()(text)
app.add_typer(voices, name="voices")
app.command()(evaluate)
app.command()(serve)
app.command()(synthesize)
app.command()(extract)
app.add_typer(distill, name="distill")
app.add_typer(export, name="export")
app.command()(download)
app.command()(check)
app.command()(bench)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"vocable {version('vocable')}")
        raise typer.Exit


@app.callback()
def _vocable(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Fast voice cloning and speech synthesis with CosyVoice2."""
