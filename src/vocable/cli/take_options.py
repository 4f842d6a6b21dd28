"""The options that say how a take is drawn and checked. The library checks their values."""

from typing import Annotated, Any

from typer import Option

_CHECKS = "Checking takes"


def _sampling(name: str, metavar: str, help: str) -> Any:
    panel = "Sampling (any of these replaces the model's repetition-aware sampler)"
    return Option(name, metavar=metavar, help=help, rich_help_panel=panel)


Instruct = Annotated[
    str | None, Option("--instruct", metavar="TEXT", help="How to say it: 'Speak sadly'.")
]
Retries = Annotated[
    int,
    Option(
        "--retries",
        metavar="N",
        help="Make a bad take again up to N times.",
        rich_help_panel=_CHECKS,
    ),
]
Verify = Annotated[
    bool,
    Option("--verify", help="Listen with Whisper for misread words.", rich_help_panel=_CHECKS),
]
Raw = Annotated[
    bool,
    Option(
        "--raw",
        help="Measure the model itself: no normalising, splitting, trimming or retries.",
        rich_help_panel=_CHECKS,
    ),
]
Temperature = Annotated[
    float | None, _sampling("--temperature", "T", "Higher varies more; 0 never varies.")
]
TopK = Annotated[int | None, _sampling("--top-k", "K", "Draw among the K likeliest tokens.")]
TopP = Annotated[
    float | None, _sampling("--top-p", "P", "Draw among the likeliest that add up to P.")
]
RepetitionPenalty = Annotated[
    float | None, _sampling("--repetition-penalty", "R", "Above 1 discourages repeats.")
]
