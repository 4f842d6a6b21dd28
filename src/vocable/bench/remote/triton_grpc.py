"""Triton's `cosyvoice2` model over gRPC, unary and streaming."""

import math
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from vocable.bench.remote.target import SAMPLE_RATE, AnswerError, Ask, Target
from vocable.bench.remote.triton import MODEL, OUTPUT, Tensor, inputs
from vocable.bench.remote.web import PATIENCE_S
from vocable.server.kserve import messages

_SERVICE = f"/{messages.SERVICE}"


def open_channel(target: Target) -> grpc.aio.Channel:
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    address = f"dns:///{target.parts.netloc}"
    if target.parts.scheme == "https":
        return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(), options)
    return grpc.aio.insecure_channel(address, options)


class TritonGrpc:
    def __init__(self, channel: grpc.aio.Channel, target: Target, reference: list[Tensor]) -> None:
        self._model, self._reference = target.model or MODEL, reference
        self._options = {"metadata": tuple(target.headers.items()), "timeout": PATIENCE_S}
        encode = messages.ModelInferRequest.SerializeToString
        self._infer = channel.unary_unary(
            f"{_SERVICE}/ModelInfer", encode, messages.ModelInferResponse.FromString
        )
        # The same on the wire as a stream of one, where a failed write hides a refusal's cause.
        self._stream = channel.unary_stream(
            f"{_SERVICE}/ModelStreamInfer", encode, messages.ModelStreamInferResponse.FromString
        )

    async def speak(self, ask: Ask) -> AsyncGenerator[float, None]:
        with _reporting():
            response = await self._infer(self._request(ask), **self._options)
        yield _duration_s(response)

    async def stream(self, ask: Ask) -> AsyncGenerator[float, None]:
        request = self._request(ask)
        request.parameters[messages.WANTS_ENDING].bool_param = True
        call = self._stream(request, **self._options)
        has_ended = False
        try:
            with _reporting():
                async for message in call:
                    if message.error_message:
                        raise AnswerError(message.error_message)
                    response = message.infer_response
                    has_ended = response.parameters[messages.FINAL].bool_param
                    yield _duration_s(response)
        finally:
            call.cancel()
        if not has_ended:
            raise AnswerError("The stream closed before its final response.")

    def _request(self, ask: Ask) -> Any:
        tensors = inputs(self._reference, ask)
        return messages.ModelInferRequest(
            model_name=self._model,
            id=str(uuid.uuid4()),  # the recipe keys its streaming state on this
            inputs=[tensor.description for tensor in tensors],
            raw_input_contents=[tensor.raw for tensor in tensors],
            outputs=[{"name": OUTPUT}],
        )


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except grpc.aio.AioRpcError as error:
        raise AnswerError(f"{error.code().name}: {error.details()}") from error


def _duration_s(response: Any) -> float:
    waveforms = (output for output in response.outputs if output.name == OUTPUT)
    return sum(math.prod(waveform.shape) for waveform in waveforms) / SAMPLE_RATE
