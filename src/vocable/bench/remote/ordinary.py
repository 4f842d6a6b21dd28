"""A load of ordinary sentences, for any server."""

from contextlib import AsyncExitStack
from itertools import cycle, islice
from time import perf_counter
from typing import NamedTuple

from vocable.audio.clip import Clip
from vocable.bench.remote import triton
from vocable.bench.remote.loads import closed_loop, hear, poisson
from vocable.bench.remote.openai import OpenAi
from vocable.bench.remote.tally import Figures
from vocable.bench.remote.target import Ask, Speak, Target
from vocable.bench.remote.web import open_session
from vocable.errors import InputError

PROTOCOLS = ("openai", "triton-http", "triton-grpc", "triton-grpc-stream")
SENTENCES = (
    "The next train to the coast leaves from the far platform.",
    "Thank you for waiting, and please tell me how I can help you today.",
    "It will stay dry until the evening, when a band of rain moves in from the west.",
    "Turn left at the bakery and follow the river.",
    "She opened the letter, read it twice, and put it away without a word to anyone in the house.",
    "Your parcel is on its way and should reach you before noon tomorrow.",
    "Let the dough rest for an hour, then fold it gently and shape it into a round loaf.",
    "Would you like me to read the message again?",
    "The museum has reopened its upper floor, where the old maps and instruments are on show.",
    "We have moved the meeting to the small room, because the large one is being painted.",
    "Most of the birds fly south in autumn, but a few remain by the lake all through the winter.",
    "Nothing on the list is urgent, so take your time.",
)


class Speaker(NamedTuple):
    voice: str | None = None
    reference: Clip | None = None
    transcript: str | None = None


async def measure(
    target: Target,
    protocol: str,
    speaker: Speaker,
    duration_s: float,
    num_callers: int,
    rate: float | None,
) -> Figures:
    """With a `rate` the requests arrive at random; without, callers send them."""
    asks = cycle(Ask(text, speaker.voice) for text in SENTENCES)
    async with AsyncExitStack() as stack:
        speak = await _connect(stack, target, protocol, speaker)
        await hear(speak, next(asks), perf_counter())  # a wrong address, key or voice ends it here
        if rate is None:
            tally = await closed_loop(speak, asks, num_callers, duration_s)
        else:
            count = max(1, round(rate * duration_s))
            tally = await poisson(speak, list(islice(asks, count)), duration_s)
    load: Figures = {"callers": num_callers} if rate is None else {"rate": rate}
    return {"protocol": protocol, **load, "seconds": duration_s, **tally.figures()}


async def _connect(stack: AsyncExitStack, target: Target, protocol: str, speaker: Speaker) -> Speak:
    if protocol not in PROTOCOLS:
        raise InputError(f"There is no protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}.")
    if protocol == "openai":
        session = await stack.enter_async_context(open_session(target))
        return OpenAi(session, target, speaker.reference, speaker.transcript).speak
    if speaker.voice:
        raise InputError("Triton's model takes no voice by name: give --reference, or neither.")
    reference = triton.reference_tensors(speaker.reference, speaker.transcript)
    if protocol == "triton-http":
        session = await stack.enter_async_context(open_session(target))
        return triton.TritonHttp(session, target, reference).speak
    from vocable.bench.remote import triton_grpc  # late, as its messages bring in the whole server

    channel = await stack.enter_async_context(triton_grpc.open_channel(target))
    client = triton_grpc.TritonGrpc(channel, target, reference)
    return client.speak if protocol == "triton-grpc" else client.stream
