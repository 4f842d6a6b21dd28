"""`vocable bench`."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from vocable.cli import options


def bench(
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME]...",
            help="offline, stages, files, single, first-audio, new-voice, streams, few-streams, "
            "loads or beside-corpus. Default: all.",
        ),
    ] = None,
    rows: Annotated[
        int | None,
        Option(
            min=1, max=512, metavar="N", help="Use the first N requests. Default: 512; on a CPU 2."
        ),
    ] = None,
    model: options.Model = "standin",
    llm: options.Llm = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    gpu_memory: options.GpuMemory = None,
    as_json: options.Json = False,
) -> None:
    """Measure speed on this machine, by default with full-size generated weights."""
    from vocable import Engine
    from vocable.bench.report import choose, measure

    chosen = choose(names or [])
    found: dict[str, Any] = {"model": model}
    with Engine.load(model, llm=llm, device=device, dtype=dtype, gpu_memory=gpu_memory) as engine:
        for figures in measure(engine, chosen, rows):
            found |= figures
            if not as_json:
                for key, value in figures.items():
                    print(f"{key:26}{json.dumps(value)}", flush=True)
    if as_json:
        print(json.dumps(found, indent=2))
