"""The published workload as a load on a Vocable server."""

import logging
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from itertools import cycle
from time import perf_counter

from vocable.audio.clip import Clip
from vocable.bench.remote.elevenlabs import ElevenLabs
from vocable.bench.remote.loads import check_options, time_request, warn_of_lag
from vocable.bench.remote.openai import OpenAi
from vocable.bench.remote.streaming import CONFIRMING_S, streaming
from vocable.bench.remote.target import LoadRequest, ResponseError, Speak, Target
from vocable.bench.remote.web import HttpClient
from vocable.bench.timing import FIRST_CHUNK_S, first_audio_ms, num_dry
from vocable.bench.workload import CLIP_RATE, ONE_CLIENT_ROWS, Figures, Workload
from vocable.errors import InputError
from vocable.models.checkpoint.folder import MINI, TOKENIZER
from vocable.models.constants import TOKENS_PER_S
from vocable.text.tokenize.tokenizer import Tokenizer

_WARM_UP_TOKENS = 5  # of a request that only gets its voice cached


async def measure(
    names: Sequence[str],
    report: Callable[[Figures], None],
    url: str,
    api_key: str | None = None,
    model: str | None = None,
    protocol: str = "openai",
    rows: int | None = None,
    seconds: float = CONFIRMING_S,
    load: float | None = None,
) -> Figures:
    """The arguments after `report`, which is shown each run, are the command's options."""
    check_options(seconds=seconds, load=load)
    if protocol not in ("openai", "elevenlabs"):
        raise InputError(f"This workload needs --protocol openai or elevenlabs, not {protocol!r}.")
    found: Figures = {}
    async with installed(Target(url, api_key, model), protocol) as (speak, requests):
        if "first-audio" in names:
            found |= await first_audio(speak, requests, rows)
        if "streaming" in names:
            found |= await streaming(speak, requests, seconds, load, report)
            warn_of_lag(found["streaming"])
    return found


@asynccontextmanager
async def installed(
    target: Target, protocol: str = "openai"
) -> AsyncIterator[tuple[Speak, list[LoadRequest]]]:
    """Saves the voices on the server, has it speak in each once, and at last removes them."""
    tokenizer = Tokenizer(MINI / TOKENIZER)  # the stand-in's too
    workload, run = Workload(lambda text: len(tokenizer.encode(text))), secrets.token_hex(4)
    names: list[str] = []
    async with aclosing(HttpClient(target)) as http:
        client = OpenAi(http, None, None)
        speak = client.speak if protocol == "openai" else ElevenLabs(http).speak
        try:
            for row, voice in zip(workload.rows, workload.saved, strict=False):
                clip = Clip(workload.clip(row.prompt_speech_tokens / TOKENS_PER_S), CLIP_RATE)
                names.append(f"bench-{run}-{row.id}")  # first, in case this is interrupted
                try:
                    await client.add_voice(names[-1], clip, voice.transcript or "")
                except ResponseError as error:
                    names.pop()
                    raise ResponseError(f"Cannot save the workload's voices. {error}") from error
            for name in names:
                warm_up = LoadRequest(workload.texts[-1], name, num_tokens=_WARM_UP_TOKENS)
                await time_request(speak, warm_up, perf_counter())
            requests = [
                LoadRequest(workload.texts[row.id], name, row.id, row.speech_tokens)
                for row, name in zip(workload.rows, cycle(names))
            ]
            yield speak, requests
        finally:
            await _remove(client, names)


async def first_audio(speak: Speak, requests: list[LoadRequest], num_rows: int | None) -> Figures:
    """As the engine's own figure is measured, but through the server."""
    await time_request(speak, requests[-1], perf_counter())
    requests = requests[: num_rows or ONE_CLIENT_ROWS]
    timings = [await time_request(speak, one, perf_counter(), FIRST_CHUNK_S) for one in requests]
    return {"first_audio_ms": first_audio_ms(timings, 50), "first_audio_dry": num_dry(timings)}


async def _remove(client: OpenAi, names: list[str]) -> None:
    """One at a time, since a server may admit no more."""
    left = []
    for name in names:
        try:
            await client.remove_voice(name)
        except ResponseError:
            left.append(name)
    if left:
        logging.getLogger("vocable").warning("Could not remove the voices %s.", ", ".join(left))
