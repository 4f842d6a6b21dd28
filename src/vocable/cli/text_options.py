"""The options that say how a text is read. The library checks their values."""

from pathlib import Path
from typing import Annotated

from typer import Option

_TEXT = "Reading the text"

Language = Annotated[
    str | None,
    Option(
        "--language",
        metavar="CODE",
        help="en, zh, ja, ko or another language. Default: each sentence's script decides.",
        rich_help_panel=_TEXT,
    ),
]
LexiconFile = Annotated[
    Path | None,
    Option(
        "--lexicon",
        metavar="FILE",
        help="Your own readings, one a line, such as 'nginx = engine x'. Also CSV, TSV or JSON.",
        rich_help_panel=_TEXT,
    ),
]
Normalize = Annotated[
    bool,
    Option(
        "--normalize/--no-normalize",
        help="Spell out numbers, dates, units and addresses, and drop Markdown and emoji.",
        rich_help_panel=_TEXT,
    ),
]
