"""A real engine on a GPU, in which one kernel fails."""

from typing import NamedTuple

import numpy as np
import pytest
import torch

from tests.engine.helpers import assert_same_sound, exactly, joined, recording
from tests.kernels.breaking import break_kernel, warned_of
from vocable import Engine, Request, kernels
from vocable.devices import find_device

pytestmark = pytest.mark.gpu
HALF, BF16 = torch.float16, torch.bfloat16  # the renderer's type, and the language model's


class Case(NamedTuple):
    kernel: str
    dtype: torch.dtype | None  # of the first operand of the launches that fail; None for all
    operations: list[str]
    is_captured: bool
    draws_alike: bool  # the language model's logits stay as they were


CASES = {
    "flow products": Case(
        "linear._linear",
        HALF,
        ["finish_block", "linear", "open_blocks", "residual_blocks"],
        True,
        True,
    ),
    "activations": Case("elementwise._activate", None, ["blend", "residual_blocks"], True, True),
    "flow attention": Case("attention._attention", HALF, ["attention"], False, True),
    "context": Case("attention._carry_context", None, ["carry_context"], False, True),
    "sampler": Case("sampler._sample", None, ["sample"], False, True),
    "lm products": Case("linear._linear", BF16, ["linear"], True, False),
    "rotation": Case("paged._rotate_and_store", None, ["rotate_and_store"], True, False),
    "prefill attention": Case("attention._attention", BF16, ["attention"], False, False),
    "paged attention": Case("paged._paged_attention", None, ["paged_attention"], False, False),
}


class Heard(NamedTuple):
    takes: list  # tokens and samples of one request: whole and streamed, twice
    openings: np.ndarray  # the first tokens of a batch of requests


def load(folder, warm_up):
    return Engine.load(folder, device="cuda", warm_up=warm_up)


def listen(engine):
    """A shape's second use captures it, and a second stream reads the prefix of the first."""
    voice, takes = engine.voice(recording(2.5), "Hi there."), []
    request = Request("Hello.", voice, seed=1, sampling=exactly(30), retries=0)
    for _ in range(2):
        whole, chunks = engine.speak(request), list(engine.stream(request))
        takes += (whole.tokens, whole.samples), (joined(chunks, "tokens"), joined(chunks))
    batch = (Request("Hello.", voice, seed=n, sampling=exactly(3), retries=0) for n in range(24))
    return Heard(takes, np.array([speech.tokens for speech in engine.speak_many(batch)]))


def all_captured(engine):
    graphs = [graph for run in engine._client.pipeline.runners for graph in run._graphs.values()]
    assert any(graph.output is not None for graph in graphs)
    return all(graph.output is not None for graph in graphs)


@pytest.fixture(scope="module")
def ops():
    if (found := kernels.fastest(find_device("cuda"))) is kernels.plain:
        pytest.skip("the fused kernels do not run on this card")
    return found


@pytest.fixture(scope="module")
def healthy(small_folder, ops):
    with load(small_folder, warm_up=True) as engine:
        heard = listen(engine)
        assert (ops.failed, all_captured(engine)) == (set(), True)
    return heard


@pytest.mark.parametrize("warm_up", [False, True], ids=["cold", "warm"])
@pytest.mark.parametrize("name", CASES)
def test_speech_is_the_same(small_folder, ops, healthy, monkeypatch, caplog, name, warm_up):
    case = CASES[name]
    monkeypatch.setattr(ops, "failed", set())
    break_kernel(monkeypatch, case.kernel, lambda x, *_: not case.dtype or x.dtype == case.dtype)
    with load(small_folder, warm_up) as engine:
        heard = listen(engine)
        assert (warned_of(caplog), all_captured(engine)) == (case.operations, case.is_captured)
        assert (heard.openings == healthy.openings).mean() > 0.5  # rounding tips some draws
        for (tokens, samples), (wanted, sound) in zip(heard.takes, healthy.takes, strict=True):
            # Kernel by kernel, captured, or replayed: a step applied twice would show here.
            assert tokens.tolist() == heard.takes[0][0].tolist()
            assert (len(samples), np.isfinite(samples).all()) == (len(sound), True)
            if case.draws_alike:
                assert tokens.tolist() == wanted.tolist()
                assert_same_sound(engine, samples, sound)


@pytest.mark.parametrize("name", ["lm products", "prefill attention"])
def test_a_kernel_may_first_fail_in_a_capture(
    small_folder, ops, healthy, monkeypatch, caplog, name
):
    monkeypatch.setattr(ops, "failed", set())
    with load(small_folder, warm_up=False) as engine:
        before = engine.speak("Hello.", seed=1, sampling=exactly(8), retries=0)
        break_kernel(monkeypatch, CASES[name].kernel, lambda x, *_: x.dtype == BF16)
        after = engine.speak("Hello.", seed=1, sampling=exactly(8), retries=0)  # captures prefill
        assert (warned_of(caplog), all_captured(engine)) == (CASES[name].operations, False)
        assert len(after.samples) == len(before.samples)
        assert (listen(engine).openings == healthy.openings).mean() > 0.5
