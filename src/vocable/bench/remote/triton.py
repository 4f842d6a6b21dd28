"""Triton's `cosyvoice2` model: its inputs, and calling it over HTTP with binary tensors."""

import io
import json
import math
import struct
from collections.abc import AsyncGenerator
from typing import Any, NamedTuple
from urllib.parse import quote

from aiohttp import ClientSession

from vocable.audio.clip import Clip
from vocable.bench.remote.target import SAMPLE_RATE, AnswerError, Ask, Target
from vocable.bench.remote.web import answer

MODEL, OUTPUT = "cosyvoice2", "waveform"
_REFERENCE_RATE = 16_000
_JSON_LENGTH = "Inference-Header-Content-Length"


class Tensor(NamedTuple):
    description: dict[str, Any]
    raw: bytes


def reference_tensors(clip: Clip | None, transcript: str | None) -> list[Tensor]:
    if not clip:
        return []
    samples = clip.at(_REFERENCE_RATE).astype("<f4")
    return [
        _tensor("reference_wav", "FP32", len(samples), samples.tobytes()),
        _tensor("reference_wav_len", "INT32", 1, struct.pack("<i", len(samples))),
        _text("reference_text", transcript or ""),
    ]


class TritonHttp:
    def __init__(self, session: ClientSession, target: Target, reference: list[Tensor]) -> None:
        self._session, self._reference = session, reference
        self._url = f"{target.root}/v2/models/{quote(target.model or MODEL, safe='')}/infer"

    async def speak(self, ask: Ask) -> AsyncGenerator[float, None]:
        tensors = inputs(self._reference, ask)
        listed = [t.description | {"parameters": {"binary_data_size": len(t.raw)}} for t in tensors]
        outputs = [{"name": OUTPUT, "parameters": {"binary_data": True}}]
        head = json.dumps({"inputs": listed, "outputs": outputs}).encode()
        body = io.BytesIO(b"".join([head, *(tensor.raw for tensor in tensors)]))
        headers = {_JSON_LENGTH: str(len(head))}
        async with answer(self._session, "POST", self._url, data=body, headers=headers) as response:
            content = await response.read()
        try:
            described = json.loads(content[: int(response.headers.get(_JSON_LENGTH, len(content)))])
            shapes = {output["name"]: output["shape"] for output in described["outputs"]}
            duration_s = math.prod(shapes[OUTPUT]) / SAMPLE_RATE
        except (ValueError, KeyError, TypeError):
            raise AnswerError("The answer holds no waveform.") from None
        yield duration_s


def inputs(reference: list[Tensor], ask: Ask) -> list[Tensor]:
    return [*reference, _text("target_text", ask.text)]


def _tensor(name: str, datatype: str, size: int, raw: bytes) -> Tensor:
    return Tensor({"name": name, "datatype": datatype, "shape": [1, size]}, raw)


def _text(name: str, text: str) -> Tensor:
    encoded = text.encode(errors="replace")
    return _tensor(name, "BYTES", 1, struct.pack("<I", len(encoded)) + encoded)
