"""The options that several commands share. The library checks their values."""

from pathlib import Path
from typing import Annotated

from typer import Option

_MODEL, _VOICE = "Model", "Voice"
OUTPUT_HELP = "The file to write: .wav, .flac, .mp3, .opus, .ogg, .aac or .m4a."

Model = Annotated[
    str | None,
    Option(
        "--model",
        metavar="MODEL",
        help="A folder, a hub id, or 'mini' (tiny and built in). Default: the released CosyVoice2.",
        rich_help_panel=_MODEL,
    ),
]
Llm = Annotated[
    str | None,
    Option(
        "--llm",
        metavar="MODEL",
        help="Another language model, in the merged Hugging Face form: a folder, a hub id, or the "
        "URL of a server that holds one (its key, if any, in VOCABLE_LLM_API_KEY).",
        rich_help_panel=_MODEL,
    ),
]
Device = Annotated[
    str | None,
    Option(
        "--device",
        metavar="DEVICE",
        help="cpu, cuda, cuda:N or mps. Default: cuda if there is one, else cpu.",
        rich_help_panel=_MODEL,
    ),
]
Devices = Annotated[
    str | None,
    Option(
        "--devices",
        metavar="LIST",
        help="Run a process on each: 'all' GPUs, or a list such as 0,1 or cuda:0,cuda:1.",
        rich_help_panel=_MODEL,
    ),
]
Dtype = Annotated[
    str | None,
    Option(
        "--dtype",
        metavar="DTYPE",
        help="float32, float16 or bfloat16. Default: 16 bits on cuda; on an x86 cpu, float32 "
        "with 16-bit weights in the language model; else float32.",
        rich_help_panel=_MODEL,
    ),
]
GpuMemory = Annotated[
    float | None,
    Option(
        "--gpu-memory",
        metavar="GIB",
        help="Use at most this much of the GPU's memory.",
        rich_help_panel=_MODEL,
    ),
]

VoiceName = Annotated[
    str | None,
    Option(
        "--voice",
        metavar="NAME",
        help="A saved voice (see 'vocable voices'), or ljspeech (the default) or john.",
        rich_help_panel=_VOICE,
    ),
]
Reference = Annotated[
    Path | None,
    Option(
        "--reference",
        metavar="AUDIO",
        help="Clone the voice in this clip of 0.5 to 30 s, with its owner's consent.",
        rich_help_panel=_VOICE,
    ),
]
ReferenceText = Annotated[
    str | None,
    Option(
        "--reference-text",
        metavar="TEXT",
        help="What the clip says. It makes the likeness closer.",
        rich_help_panel=_VOICE,
    ),
]

Speed = Annotated[float, Option("--speed", metavar="FACTOR", help="From 0.25 (slow) to 4 (fast).")]
Seed = Annotated[
    int | None, Option("--seed", metavar="N", help="The same seed repeats a take. Default: random.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
