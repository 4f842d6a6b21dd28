"""A self-test of a model on this machine: the fast path in a batch against float32 alone."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vocable import kernels
from vocable.devices import choose_device, choose_dtype, describe
from vocable.engine.calibration import describe as describe_calibration
from vocable.engine.core.pages import PAGES_PER_SLOT
from vocable.engine.engine import Engine
from vocable.engine.frontend.prompts import PromptBuilder
from vocable.engine.local import LocalClient
from vocable.engine.request import Sampling
from vocable.engine.solvers import mel_shifts
from vocable.errors import ModelError
from vocable.kernels.cpu import fp16
from vocable.kernels.decoding import PAGE_TOKENS
from vocable.kernels.fallback import WithFallback
from vocable.kernels.packing import Member, Packing, count_blocks, upload
from vocable.models.checkpoint.load import load_checkpoint
from vocable.models.checkpoint.parts import Checkpoint
from vocable.models.constants import FRAMES_PER_TOKEN
from vocable.models.flow import Flow, FlowInput
from vocable.models.layers import Placement
from vocable.models.networks import Networks, placements
from vocable.models.runner import Runner
from vocable.models.token_encoder import Tokens
from vocable.models.vocoder.windows import Excerpt
from vocable.text.options import TextOptions
from vocable.text.segments import spoken
from vocable.text.tokenize.tokenizer import Tokenizer
from vocable.voices.bundled import Bundle, read_bundled
from vocable.voices.voice import BUILT_IN, named_voice, waves_of

_SENTENCE = "This is a short test of the voice."
_SENTENCE_TOKENS = 100  # 4 s, for a model that never stops
_SILENT_SPREAD = 1e-3
_DECODE_STEPS = 8
_PROMPT_FRAMES, _FLOW_TOKENS = 40, 56  # over two chunks of the mask
_VOCODER_FRAMES = 64  # few, since a rounding of the pitch grows into a different phase

# A limit is this many times what rounding costs with generated weights (see `_COMPARISONS`).
# Trained weights may be a few times worse than those; a wrong kernel is off by far more.
_ROOM = 8
_WIDEST_LIMIT = 0.25  # for a flow that magnifies rounding; beyond it, the precision does not suit
_FLOAT32_ERROR = 2.5e-4
_NARROW_WEIGHTS = "float32 with float16 weights"


@dataclass(frozen=True)
class Stage:
    """The result of one test."""

    name: str
    passed: bool
    error: float | None = None  # RMS, as a share of the output's standard deviation
    limit: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Report:
    """The results of a check, and what it ran on."""

    model: str
    family: str
    device: str
    precision: dict[str, str]  # by network
    kernels: str  # "plain", "fused", or that and the operations that fell back
    backends: dict[str, str]  # what runs each ONNX file
    compared: str
    stages: list[Stage]
    words: str  # how word times are found, and what the checks of words caught
    mel_shifts: dict[str, float]  # by each quicker solver's options; empty if a stage failed


class _Case(NamedTuple):
    """Real speech, in the form that each network takes."""

    text_ids: list[int]
    tokens: np.ndarray
    mel: np.ndarray
    speaker: np.ndarray
    chunked: bool


_Outputs = Callable[[Networks, Sequence[_Case]], list[Tensor]]


class _Comparison(NamedTuple):
    """A test of one network, with the errors that rounding alone causes."""

    name: str
    network: str
    outputs: _Outputs
    bfloat16_error: float
    float16_error: float

    def limit(self, placement: Placement) -> float:
        usual = {
            "bfloat16": self.bfloat16_error,
            "float16": self.float16_error,
            _NARROW_WEIGHTS: self.float16_error,
        }
        return _ROOM * usual.get(_precision(placement), _FLOAT32_ERROR)


def check_model(
    model: str | os.PathLike[str] | None = None,
    *,
    llm: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
) -> Report:
    """Test every stage. The arguments, and the errors of loading, are those of `Engine.load`."""
    place, precision = choose_device(device), choose_dtype(dtype)
    checkpoint = load_checkpoint(model, llm=llm)
    for path in Bundle(checkpoint.folder).paths:
        read_bundled(path)  # otherwise a damaged one shows only when it is asked for
    lm, flow, vocoder = placements(place, precision)
    placed = {"language model": lm, "flow": flow, "vocoder": vocoder}
    is_cuda = place.type == "cuda"
    try:
        # Triton launches on the current device, whichever holds the tensors.
        with torch.cuda.device(place) if is_cuda else nullcontext(), torch.inference_mode():
            stages, backends, (case, *_) = _compare_networks(checkpoint, place, precision, placed)
            shifts = {}
            if all(stage.passed for stage in stages):
                rest = case.mel[_PROMPT_FRAMES : FRAMES_PER_TOKEN * len(case.tokens)]
                shifts = mel_shifts(checkpoint, flow, _utterance(case), rest)
    except torch.OutOfMemoryError:
        raise ModelError(f"There is not enough free memory on {place} for the check.") from None
    name, family = checkpoint.name, checkpoint.family.name
    del checkpoint  # the engine reads its own
    with LocalClient.load(model, llm=llm, device=place, dtype=precision, warm_up=False) as client:
        stages.append(_speak(Engine(client)))
        words = describe_calibration(client.calibrate())
    return Report(
        model=name,
        family=family,
        device=describe(place),
        precision={network: _precision(placement) for network, placement in placed.items()},
        kernels=_kernels(flow.ops),
        backends=backends,
        compared="each request in a batch against itself alone, as float32 is the only path here"
        if _all_exact(placed)
        else "each request in a batch on the fast path against itself alone in float32",
        stages=stages,
        words=words,
        mel_shifts=shifts,
    )


def _compare_networks(
    checkpoint: Checkpoint,
    device: torch.device,
    dtype: torch.dtype | None,
    placed: dict[str, Placement],
) -> tuple[list[Stage], dict[str, str], list[_Case]]:
    fast = exact = Networks.build(checkpoint, device, dtype)
    if not _all_exact(placed):
        exact = Networks.build(checkpoint, device, torch.float32)
    cases = _cases(checkpoint, fast)
    stages = [_compare(c, c.limit(placed[c.network]), fast, exact, cases) for c in _COMPARISONS]
    for i, (comparison, stage) in enumerate(zip(_COMPARISONS, stages, strict=True)):
        is_narrow_flow = comparison.network == "flow" and fast.flow.dtype != torch.float32
        if is_narrow_flow and stage.error and not stage.passed:
            rounded = replace(exact, flow=_rounded_flow(checkpoint, fast.flow.dtype, device))
            stages[i] = _allowing(stage, _compare(comparison, 0, rounded, exact, cases).error or 0)
    return stages, dict(fast.voice_encoder.backends), cases


def _rounded_flow(checkpoint: Checkpoint, dtype: torch.dtype, device: torch.device) -> Flow:
    """In float32 with rounded matrices: what 16 bits cost this model, without any 16-bit kernel."""
    family, tensors = checkpoint.family, checkpoint.flow.tensors
    rounded = {name: t.to(dtype) if t.ndim > 1 else t for name, t in tensors.items()}
    placement = Placement(device, torch.float32, kernels.plain)
    return Flow(
        replace(checkpoint.flow, tensors=rounded), placement, family.encoder, family.estimator
    )


def _allowing(stage: Stage, rounding_error: float) -> Stage:
    """A trained flow may magnify rounding far more than a generated one, so its limit follows."""
    assert stage.error
    assert stage.limit
    limit = max(stage.limit, min(_ROOM * rounding_error, _WIDEST_LIMIT))
    note = f"rounding this model's weights alone costs {rounding_error:.1e}"
    return replace(stage, passed=stage.error <= limit, limit=limit, note=note)


def _kernels(ops: kernels.Ops) -> str:
    if not isinstance(ops, WithFallback):
        return "plain"
    slower = {"plain": ops.failed, "not Hopper's": ops.rejected - ops.failed}
    notes = (
        f", but {kind} for {', '.join(sorted(names))}" for kind, names in slower.items() if names
    )
    return "fused" + "".join(notes)


def _precision(placement: Placement) -> str:
    name = str(placement.dtype).removeprefix("torch.")
    return _NARROW_WEIGHTS if placement.packer is fp16.pack else name


def _all_exact(placed: dict[str, Placement]) -> bool:
    return all(p.dtype == torch.float32 and not p.packer for p in placed.values())


def _cases(checkpoint: Checkpoint, networks: Networks) -> list[_Case]:
    vocabulary = checkpoint.lm.vocabulary
    prompts = PromptBuilder(checkpoint, Tokenizer(vocabulary.folder, vocabulary.added))
    voices = [named_voice(name) for name in BUILT_IN]
    features = networks.voice_encoder.encode([waves_of(voice) for voice in voices])
    cases = []
    for i, (voice, heard) in enumerate(zip(voices, features, strict=True)):
        ids = prompts.build(spoken(voice.transcript or "", TextOptions()), "", "", Sampling()).ids
        tokens = heard.tokens[: _FLOW_TOKENS + 5 * i].astype(np.int64)  # lengths must differ
        cases.append(_Case(ids, tokens, heard.mel, heard.speaker, chunked=i > 0))
    return cases


def _compare(
    comparison: _Comparison, limit: float, fast: Networks, exact: Networks, cases: Sequence[_Case]
) -> Stage:
    name, outputs = comparison.name, comparison.outputs
    try:
        together = [output.float().cpu() for output in outputs(fast, cases)]
        alone = [outputs(exact, [case])[0].float().cpu() for case in cases]
    except Exception as error:  # a kernel that does not run is a finding too
        return Stage(name, False, limit=limit, note=_describe(error))
    if not all(output.isfinite().all() for output in together + alone):
        return Stage(name, False, limit=limit, note="the numbers are not finite")
    if not all(output.std() > 0 for output in alone):
        return Stage(name, False, limit=limit, note="the output is constant")
    pairs = zip(together, alone, strict=True)
    worst = max(float((ours - true).square().mean().sqrt() / true.std()) for ours, true in pairs)
    return Stage(name, worst <= limit, worst, limit)


def _speak(engine: Engine) -> Stage:
    name = "whole sentence"
    try:
        speech = engine.speak(_SENTENCE, seed=0, sampling=Sampling(max_tokens=_SENTENCE_TOKENS))
    except Exception as error:
        return Stage(name, False, note=_describe(error))
    if not (len(speech.samples) and speech.samples.std() > _SILENT_SPREAD):  # NaN fails too
        return Stage(name, False, note="the speech is silent")
    return Stage(name, True, note=f"{speech.duration_s:.1f} s, finite and not silent")


def _describe(error: Exception) -> str:
    detail = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {detail}"


def _run_lm(networks: Networks, cases: Sequence[_Case]) -> list[Tensor]:
    """Log-probabilities after each speech token. The last few are fed one at a time."""
    lm, device = networks.lm, networks.lm.placement.device
    pages = np.zeros((len(cases), PAGES_PER_SLOT), np.int64)
    members, rows, start, num_pages = [], [], 0, 1
    for case, own in zip(cases, pages, strict=True):
        ids = np.concatenate([case.text_ids, case.tokens[:-_DECODE_STEPS] + lm.speech_offset])
        count = -(-(len(ids) + _DECODE_STEPS) // PAGE_TOKENS)
        own[:count] = num_pages + np.arange(count)[::-1]  # out of order, as in a busy engine
        at = np.arange(len(ids))
        rows.append(np.stack([ids, at, own[at // PAGE_TOKENS] * PAGE_TOKENS + at % PAGE_TOKENS]))
        members.append(Member(start, len(ids), chunk=1))
        start, num_pages = start + len(ids), num_pages + count

    cache, table = lm.new_cache(num_pages), upload(pages, device)
    packing = Packing.build(members, sum(count_blocks(m.length) for m in members), device)
    all_ids, positions, cells = (upload(row, device) for row in np.hstack(rows, dtype=np.int64))
    prefilled = lm.logits(lm.prefill(all_ids, positions, cells, packing, cache))
    decoded = []
    for step in range(_DECODE_STEPS):
        tokens = upload(np.array([case.tokens[step - _DECODE_STEPS] for case in cases]), device)
        positions = upload(np.array([m.length + step for m in members], np.int64), device)
        decoded.append(lm.logits(lm.decode(tokens, positions, table, cache)))
    results = []
    for case, member, last in zip(cases, members, torch.stack(decoded, 1), strict=True):
        first = prefilled[member.start + len(case.text_ids) : member.start + member.length]
        results.append(torch.cat([first, last])[:, : lm.num_classes].float().log_softmax(-1))
    return results


def _prefill(networks: Networks, cases: Sequence[_Case]) -> list[Tensor]:
    return [output[:-_DECODE_STEPS] for output in _run_lm(networks, cases)]


def _decode(networks: Networks, cases: Sequence[_Case]) -> list[Tensor]:
    return [output[-_DECODE_STEPS:] for output in _run_lm(networks, cases)]


def _means(networks: Networks, cases: Sequence[_Case]) -> list[Tensor]:
    means, starts = networks.flow.encoder([Tokens(c.tokens, 0, c.chunked) for c in cases], Runner())
    return [
        means[start : start + FRAMES_PER_TOKEN * len(case.tokens)]
        for start, case in zip(starts, cases, strict=True)
    ]


def _utterance(case: _Case) -> FlowInput:
    return FlowInput(Tokens(case.tokens, 0, case.chunked), case.mel[:_PROMPT_FRAMES], case.speaker)


def _mel(networks: Networks, cases: Sequence[_Case]) -> list[Tensor]:
    return networks.flow([*map(_utterance, cases)], Runner())


def _waveform(networks: Networks, cases: Sequence[_Case]) -> list[Tensor]:
    """From the clips' own mel: after a 16-bit one the phase would differ, and so every sample."""
    mels = [upload(case.mel[:_VOCODER_FRAMES], networks.vocoder.device) for case in cases]
    samples = networks.vocoder([Excerpt(mel, 0, len(mel), 0) for mel in mels], Runner(), 256)
    return list(samples.split([len(mel) for mel in mels]))


# The errors are those of CosyVoice2's full-size stand-in with every intermediate result rounded.
# CosyVoice3's are smaller, or at most an eighth larger.
_COMPARISONS = (
    _Comparison("language model prefill", "language model", _prefill, 0.021, 0.0025),
    _Comparison("language model decode", "language model", _decode, 0.021, 0.0025),
    _Comparison("flow encoder", "flow", _means, 0.011, 0.0014),
    _Comparison("flow mel", "flow", _mel, 0.015, 0.0019),
    _Comparison("vocoder", "vocoder", _waveform, 0.0095, 0.0012),
)
