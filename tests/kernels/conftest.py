import importlib.util

import pytest
import torch

GPU = pytest.param("cuda", marks=pytest.mark.gpu)


@pytest.fixture
def fused():
    if importlib.util.find_spec("triton") is None:
        pytest.skip("needs Triton")
    return importlib.import_module("vocable.kernels.fused")


@pytest.fixture
def hopper(fused):
    pytest.importorskip("cuda.bindings", reason="needs NVIDIA's bindings")
    return importlib.import_module("vocable.kernels.hopper")


@pytest.fixture
def ops(hopper, fused):
    """It fails a test in which no kernel of Hopper's ran, or one gave way."""
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    torch.manual_seed(0)
    yield (ops := hopper.OnHopper(fused))
    assert set(ops.verdicts.values()) == {True}


@pytest.fixture(params=["cpu", GPU])
def device(request, fused, monkeypatch):
    import triton

    if (request.param == "cpu") != triton.knobs.runtime.interpret:
        pytest.skip("a process either interprets Triton's kernels or compiles them")
    if request.param == "cpu":
        _allow_scalar_loop_bounds(monkeypatch)
    torch.manual_seed(0)
    return torch.device(request.param)


def _allow_scalar_loop_bounds(monkeypatch):
    """Triton 3.6 takes int() of one-element arrays, which NumPy 2.4 refuses."""
    from triton.runtime import interpreter

    original = interpreter._patch_lang_tensor

    def patch(tensor, scope):
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    monkeypatch.setattr(interpreter, "_patch_lang_tensor", patch)
