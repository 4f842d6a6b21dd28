import shutil
from functools import cache
from types import SimpleNamespace

import pytest
import torch

from tests.parity.cases import SEED
from tests.support.standin import write_release
from vocable import Engine
from vocable.engine.graphs import Graphs
from vocable.kernels import plain
from vocable.models.runner import Runner


@pytest.fixture(scope="package")
def release(tmp_path_factory):
    """The folder of a configuration, written with the set's seed."""
    root = tmp_path_factory.mktemp("releases")
    yield cache(lambda config: write_release(root / config, config, SEED, lean=True))
    shutil.rmtree(root, ignore_errors=True)


@pytest.fixture(
    scope="package",
    params=[
        pytest.param(("cpu", "float32"), id="cpu"),
        pytest.param(("cuda", "float32"), id="cuda-float32", marks=pytest.mark.gpu),
        pytest.param(("cuda", "auto"), id="cuda-fast", marks=pytest.mark.gpu),
    ],
)
def models(request, release):
    """A configuration's engine and its networks. The references have no vocoder noise."""
    device, dtype = request.param
    engines = []

    @cache
    def load(config):
        engine = Engine.load(release(config), device=device, dtype=dtype, warm_up=False)
        engines.append(engine)
        networks = engine._pipeline.networks
        networks.vocoder.source.noise_gain = 0.0
        ops, fast = networks.flow.estimator.ops, dtype == "auto"
        assert fast == (ops is not plain)
        return SimpleNamespace(
            **vars(networks),
            engine=engine,
            device=networks.flow.device,
            run=Graphs(ops) if fast else Runner(),
            fast=fast,
            half=lambda figure: figure if fast else None,
        )

    yield load
    load.cache_clear()
    for engine in engines:
        engine.close()


@pytest.fixture
def model(case, models):
    """Graphs cannot be captured on the default stream, so the test runs on another."""
    model = models(case.config)
    stream = torch.cuda.Stream() if model.device.type == "cuda" else None
    with torch.inference_mode(), torch.cuda.stream(stream):
        yield model
