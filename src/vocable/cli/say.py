"""`vocable say`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vocable.cli import options, writing
from vocable.cli.messages import working
from vocable.cli.reading import read_text
from vocable.cli.speaker import choose_voice


def _sampling(name: str, metavar: str, help: str) -> Any:
    panel = "Sampling (any of these replaces the model's repetition-aware sampler)"
    return Option(name, metavar=metavar, help=help, rich_help_panel=panel)


def say(
    text: Annotated[
        str | None,
        Argument(metavar="TEXT", help="What to say. Left out or '-': read standard input."),
    ] = None,
    *,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help=f"{options.OUTPUT_HELP} '-' streams WAV to standard output.",
        ),
    ],
    file: Annotated[
        Path | None, Option("--file", metavar="FILE", help="Read the text from a UTF-8 file.")
    ] = None,
    voice: options.VoiceName = None,
    reference: options.Reference = None,
    reference_text: options.ReferenceText = None,
    instruct: Annotated[
        str | None, Option("--instruct", metavar="TEXT", help="How to say it: 'Speak sadly'.")
    ] = None,
    speed: options.Speed = 1.0,
    seed: options.Seed = None,
    temperature: Annotated[
        float | None, _sampling("--temperature", "T", "Higher varies more; 0 never varies.")
    ] = None,
    top_k: Annotated[
        int | None, _sampling("--top-k", "K", "Draw among the K likeliest tokens.")
    ] = None,
    top_p: Annotated[
        float | None, _sampling("--top-p", "P", "Draw among the likeliest that add up to P.")
    ] = None,
    repetition_penalty: Annotated[
        float | None, _sampling("--repetition-penalty", "R", "Above 1 discourages repeats.")
    ] = None,
    as_json: options.Json = False,
    model: options.Model = None,
    llm: options.Llm = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    gpu_memory: options.GpuMemory = None,
) -> None:
    """Speak a text."""
    from vocable.engine.request import Request, Sampling

    sampling = Sampling(
        temperature=temperature, top_k=top_k, top_p=top_p, repetition_penalty=repetition_penalty
    )
    manner: dict[str, Any] = {
        "instruction": instruct,
        "speed": speed,
        "seed": seed,
        "sampling": sampling,
    }
    Request("", **manner)  # refuses absurd settings
    if streamed := output == Path("-"):
        writing.check_stream(as_json)
    else:
        writing.check_file(output, file, reference)
    words = read_text(text, file, live=streamed)
    speaker = choose_voice(voice, reference, reference_text)

    from vocable import Engine

    with Engine.load(
        model, llm=llm, device=device, dtype=dtype, gpu_memory=gpu_memory, warm_up=False
    ) as engine:
        if streamed:
            with closing(engine.stream(words, speaker, **manner)) as chunks:
                writing.write_stream(chunks, engine.sample_rate)
        else:
            assert isinstance(words, str)
            with working("Speaking"):
                speech = engine.speak(words, speaker, **manner)
            writing.write_file(speech, output, as_json)
