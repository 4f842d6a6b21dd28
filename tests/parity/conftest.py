import gc
import shutil
from contextlib import nullcontext
from functools import cache
from itertools import filterfalse
from types import SimpleNamespace

import pytest
import torch

from tests.parity.cases import SETS, Case
from tests.support.products import onednn_products
from tests.support.scheduling import is_full_size
from tests.support.standin import write_release
from vocable import Engine
from vocable.engine.core.graphs import GraphRunner
from vocable.kernels import cpu, plain
from vocable.kernels.cpu import fp16, onednn
from vocable.models.runner import Runner

VARIANTS = (
    "test_a_whole_request_may_take_the_chunked_mask_and_its_prefix",
    "test_a_stream_has_the_chunked_mel",
    "test_a_kept_prefix_gives_the_same_mel",
    "test_flow_between_poisoned_neighbours",
)


def params_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def family_of(item):
    return case.family.name if isinstance(case := params_of(item).get("case"), Case) else ""


def pytest_collection_modifyitems(config, items):
    """A CPU takes minutes at full size, so there it runs each case in its plain form alone."""

    def repeats_the_small_size(item):
        given = params_of(item)
        if not isinstance(case := given.get("case"), Case) or case.entry["config"] != "full":
            return False
        device, dtype = given.get("path", (None, None))
        is_variant = given.get("neighbours") or item.originalname in VARIANTS
        return device == "cpu" and (dtype == "auto" or is_variant)

    config.hook.pytest_deselected(items=[*filter(repeats_the_small_size, items)])
    items[:] = filterfalse(repeats_the_small_size, items)
    # These take longest, so they go first: family by family, so that each is loaded only once.
    items.sort(key=lambda item: (0, family_of(item)) if is_full_size(item.nodeid) else (1,))


@pytest.fixture(scope="package")
def release(tmp_path_factory):
    """The folder of a configuration, written with the set's seed."""
    root = tmp_path_factory.mktemp("releases")
    yield cache(lambda config: write_release(root / config, config, SETS[0].seed, lean=True))
    shutil.rmtree(root, ignore_errors=True)


@pytest.fixture(
    scope="package",
    params=[
        pytest.param(("cpu", "float32"), id="cpu"),
        pytest.param(("cpu", "auto"), id="cpu-fast"),
        pytest.param(("cuda", "float32"), id="cuda-float32", marks=pytest.mark.gpu),
        pytest.param(("cuda", "auto"), id="cuda-fast", marks=pytest.mark.gpu),
    ],
)
def path(request):
    return request.param


@pytest.fixture(scope="package")
def models(path, release):
    """A configuration's engine and its networks. CosyVoice2's references have no vocoder noise."""
    device, dtype = path
    loaded = {}

    def load(config):
        if config not in loaded:
            if config.startswith("full") and device == "cpu":  # two would take too much memory
                for other in [name for name in loaded if name.startswith("full")]:
                    loaded.pop(other).engine.close()
                gc.collect()
            loaded[config] = build(config)
        return loaded[config]

    def build(config):
        engine = Engine.load(release(config), device=device, dtype=dtype, warm_up=False)
        networks = engine._client.pipeline.networks
        networks.vocoder.source.noise_gain = 0.0
        ops, fast = networks.flow.ops, path == ("cuda", "auto")
        assert fast == (ops is not plain)
        return SimpleNamespace(
            **vars(networks),
            engine=engine,
            device=networks.flow.device,
            run=GraphRunner(ops) if fast else Runner(),
            fast=fast,
            half=lambda figure: figure if fast else None,
        )

    yield load
    while loaded:
        (model := loaded.popitem()[1]).engine.close()
        assert not model.fast or not (model.flow.ops.failed | model.flow.ops.rejected)


@pytest.fixture
def packed_model(case, models, monkeypatch):
    """The CPU's default path, with every layer packed however small it is.

    The language model is held to float16's figures, and all else to float32's.
    """
    if not (cpu.usable(fp16.pack) and cpu.usable(onednn.pack)):
        pytest.skip("needs an x86 processor with AVX2")
    monkeypatch.setattr(fp16, "MIN_WEIGHTS", 0)
    monkeypatch.setattr(onednn, "MIN_LINEAR_WEIGHTS", 0)
    monkeypatch.setattr(onednn, "MIN_CONVOLUTION_SUMS", 0)
    model = models(case.config)
    assert model.lm.layers[0].down.product
    if case.entry["kind"] == "lm":
        return SimpleNamespace(**vars(model) | {"half": lambda _: "fp16"})
    return model


@pytest.fixture
def model(case, path, models, request):
    """Graphs cannot be captured on the default stream, so the test runs on another."""
    model = (
        request.getfixturevalue("packed_model") if path == ("cpu", "auto") else models(case.config)
    )
    stream = torch.cuda.Stream() if model.device.type == "cuda" else None
    products = onednn_products() if is_full_size(request.node.nodeid) else nullcontext()
    with torch.inference_mode(), torch.cuda.stream(stream), products:
        yield model
