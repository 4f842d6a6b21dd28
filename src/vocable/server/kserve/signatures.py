"""The recipe's four models as a client sees them, described in the protocol's own terms."""

from http import HTTPStatus
from reprlib import repr as brief
from typing import Any, NamedTuple

from vocable.server.kserve.tensors import Spec
from vocable.server.refusals import RefusalError

VERSION = "1"
TOKEN_BASE = 151_663  # the recipe's speech tokens follow its text vocabulary


class Signature(NamedTuple):
    name: str
    inputs: tuple[Spec, ...]
    output: Spec
    decoupled: bool = False

    def metadata(self) -> dict[str, Any]:
        def describe(spec: Spec) -> dict[str, Any]:
            return {"name": spec.name, "datatype": spec.datatype, "shape": [-1, *spec.dims]}

        return {
            "name": self.name,
            "versions": [VERSION],
            "platform": "python",
            "inputs": [describe(spec) for spec in self.inputs],
            "outputs": [describe(self.output)],
        }

    def config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "backend": "python",
            "max_batch_size": 16,
            "input": [configure(spec) | {"optional": spec.optional} for spec in self.inputs],
            "output": [configure(self.output)],
            "model_transaction_policy": {"decoupled": self.decoupled},
        }


def configure(spec: Spec) -> dict[str, Any]:
    kind = spec.datatype.replace("BYTES", "STRING")
    return {"name": spec.name, "data_type": f"TYPE_{kind}", "dims": list(spec.dims)}


def _optional(*specs: Spec) -> tuple[Spec, ...]:
    return tuple(spec._replace(optional=True) for spec in specs)


_CLIP, _CLIP_LENGTH = Spec("reference_wav", "FP32", (-1,)), Spec("reference_wav_len", "INT32")
_WAVEFORM = Spec("waveform", "FP32", (-1,))
PROMPT = (
    Spec("prompt_speech_tokens", "INT32", (-1,)),
    Spec("prompt_speech_feat", "FP16", (-1, 80)),
    Spec("prompt_spk_embedding", "FP16", (-1,)),
)
_SPEAKING = (
    *_optional(_CLIP, _CLIP_LENGTH, Spec("reference_text", "BYTES")),
    Spec("target_text", "BYTES"),
)
_RENDERING = (
    Spec("target_speech_tokens", "INT32", (-1,)),
    *_optional(*PROMPT, Spec("token_offset", "INT32"), Spec("finalize", "BOOL")),
)
SIGNATURES = {
    signature.name: signature
    for signature in (
        Signature("cosyvoice2", _SPEAKING, _WAVEFORM, decoupled=True),
        Signature("audio_tokenizer", (_CLIP, _CLIP_LENGTH), PROMPT[0]),
        Signature("speaker_embedding", (_CLIP,), PROMPT[2]),
        Signature("token2wav", _RENDERING, _WAVEFORM),
    )
}


def find(name: str, version: str = "") -> Signature:
    if name not in SIGNATURES:
        message = f"There is no model {brief(name)}, only {', '.join(SIGNATURES)}."
        raise RefusalError(HTTPStatus.NOT_FOUND, message)
    if version not in ("", VERSION):
        raise RefusalError(HTTPStatus.NOT_FOUND, f"{name} has only the version {VERSION}.")
    return SIGNATURES[name]
